// #/names lists the names, and #/names/NAME has the versions of one.

import { get, send, urlOf } from './api.js';
import { announce, fill, make } from './dom.js';
import { shortId } from './format.js';
import { attempt, button, card, facts, fileId, heading, nameLink, pager, table, time, withQuery } from './parts.js';

/** @type {View} */
export async function namesView({ query, signal }) {
  /** @type {Page<Name>} */
  const page = await get(withQuery('names', { cursor: query.get('cursor') }), signal);
  const rows = page.items.map(({ name, version, model }) => [nameLink(name), String(version), fileId(shortId(model))]);
  const nothing = make('p', {}, 'There are no names yet. Promote a job’s result to serve it under one.');
  const content = [
    heading('Names'),
    card(null, rows.length > 0 ? table('Names', ['Name', 'Version', 'Model'], rows) : nothing),
    pager('#/names', query, page.next),
  ];
  return { title: 'Names', content };
}

/** @type {View} */
export async function nameView({ id: name, signal }) {
  const top = heading(name);
  const alert = make('div', { role: 'alert' });
  const body = make('div', { class: 'stack' });

  /** @type {(version: number, model: string) => HTMLElement} */
  const restorer = (version, model) => {
    const control = button('Restore', () => attempt(control, alert, 'It was not restored', async () => {
      show(await send('PUT', `names/${name}`, { model }));
      announce(`The model of version ${version} is served again`);
      top.focus();
    }));
    control.setAttribute('aria-label', `Restore version ${version}`);
    return control;
  };

  /** @type {(history: NameHistory) => void} */
  const show = (history) => {
    const rows = [...history.versions].reverse().map(({ version, model, created_at }) => [
      String(version), fileId(shortId(model)), time(created_at),
      [
        version === history.version && make('span', { class: 'badge good' }, 'current'),
        model !== history.model && restorer(version, model),
      ],
    ]);
    const url = urlOf(`v2/models/${name}/infer`);
    fill(body,
      card(null, facts({ Model: fileId(history.model), 'Served at': make('code', {}, url) })),
      card('Versions', table('Versions', ['Version', 'Model', 'Since', 'State'], rows, { wideOnly: [2] })));
  };

  show(await get(`names/${name}`, signal));
  return { title: name, content: [top, alert, body] };
}
