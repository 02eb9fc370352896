// The pieces that views are made of.

import { announce, fill, make, newId } from './dom.js';
import { percent, shortId } from './format.js';

/**
 * A view's heading, which takes the focus when the user arrives.
 * @param {string} text
 * @returns {HTMLElement}
 */
export function heading(text) {
  return make('h1', { tabindex: -1 }, text);
}

/**
 * @param {string | null} title
 * @param {...Content} content
 * @returns {HTMLElement}
 */
export function card(title, ...content) {
  return make('section', { class: 'card stack' }, title && make('h2', {}, title), content);
}

/**
 * A card that is closed until it is asked for.
 * @param {string} title
 * @param {...Content} content
 * @returns {HTMLDetailsElement}
 */
export function fold(title, ...content) {
  return make('details', { class: 'card' }, make('summary', {}, title), make('div', { class: 'stack' }, content));
}

/**
 * @param {'good' | 'warning' | 'bad' | 'plain'} tone
 * @param {string} title
 * @param {...Content} content
 * @returns {HTMLElement}
 */
export function notice(tone, title, ...content) {
  return make('div', { class: `notice ${tone}` }, make('strong', {}, title), content);
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 * @returns {HTMLElement}
 */
export function field(label, control, hint) {
  control.id = newId();
  const hintId = `${control.id}-hint`;
  if (hint) control.setAttribute('aria-describedby', hintId);
  return make('div', { class: 'field' },
    make('label', { for: control.id }, label), control, hint && make('small', { id: hintId }, hint));
}

/**
 * @param {string} label
 * @param {() => unknown} click
 * @param {'primary' | 'quiet'} [style]
 * @returns {HTMLButtonElement}
 */
export function button(label, click, style) {
  return make('button', { type: 'button', class: style, click }, label);
}

/**
 * Does what a button stands for, unless it is at it already. The button is not disabled, or it would lose the focus.
 * @param {HTMLElement} control
 * @param {HTMLElement} alert Where a failure is shown.
 * @param {string} title Of that failure.
 * @param {() => Promise<unknown>} work
 * @returns {Promise<void>}
 */
export async function attempt(control, alert, title, work) {
  if (control.hasAttribute('aria-disabled')) return;
  control.setAttribute('aria-disabled', 'true');
  fill(alert);
  try {
    await work();
  } catch (error) {
    fill(alert, failure(title, error));
  } finally {
    control.removeAttribute('aria-disabled');
  }
}

/**
 * Nothing, if the user has called the work off.
 * @param {string} title
 * @param {any} error
 * @returns {Content}
 */
export function failure(title, error) {
  return error.name !== 'AbortError' && notice('bad', title, error.message);
}

/**
 * It scrolls if it must, by keyboard too.
 * @param {string} label
 * @param {Content[]} headings
 * @param {Content[][]} rows
 * @param {{style?: string, wideOnly?: number[]}} options `wideOnly` has the columns that a narrow screen goes without.
 * @returns {HTMLElement}
 */
export function table(label, headings, rows, { style = '', wideOnly = [] } = {}) {
  /** @type {(tag: 'th' | 'td', cells: Content[]) => HTMLElement} */
  const row = (tag, cells) => make('tr', {}, cells.map((cell, column) =>
    make(tag, { class: wideOnly.includes(column) && 'wide-only' }, cell)));
  return make('div', { class: `table ${style}`, role: 'region', 'aria-label': label, tabindex: 0 },
    make('table', {},
      make('thead', {}, row('th', headings)),
      make('tbody', {}, rows.map((cells) => row('td', cells)))));
}

/**
 * Those that have no value are left out.
 * @param {Record<string, Content>} values
 * @returns {HTMLElement}
 */
export function facts(values) {
  return make('dl', { class: 'facts' },
    Object.entries(values).map(([term, value]) => value && [make('dt', {}, term), make('dd', {}, value)]));
}

/**
 * @param {string} text
 * @returns {HTMLElement}
 */
export function listing(text) {
  return make('pre', { tabindex: 0 }, text);
}

/**
 * @param {HTMLElement} source A listing.
 * @returns {HTMLElement}
 */
export function copyButton(source) {
  const label = 'Copy the command';
  const control = button(label, () => {
    getSelection()?.selectAllChildren(source);
    // A page that comes from another machine over plain HTTP has no navigator.clipboard.
    const said = document.execCommand('copy') ? 'Copied' : 'Press Ctrl+C to copy';
    fill(control, said);
    announce(said);
    setTimeout(() => fill(control, label), 2000);
  });
  return make('div', {}, control);
}

/**
 * @param {string} path
 * @param {Record<string, string | null>} [query] Empty values are left out.
 * @returns {string}
 */
export function withQuery(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).flatMap(([key, value]) => (value ? [[key, value]] : [])));
  return given.toString() ? `${path}?${given}` : path;
}

/**
 * @param {string} path The address of a list.
 * @param {URLSearchParams} query
 * @param {string | null} next
 * @returns {Content}
 */
export function pager(path, query, next) {
  /** @type {(label: string, cursor: string | null) => HTMLElement} */
  const link = (label, cursor) =>
    make('a', { class: 'button', href: withQuery(path, { ...Object.fromEntries(query), cursor }) }, label);
  const links = [query.has('cursor') && link('Newest', null), next && link('Older', next)];
  return links.some(Boolean) && make('nav', { class: 'row', 'aria-label': 'Pages' }, links);
}

/**
 * @param {string} stamp
 * @returns {HTMLElement}
 */
export function time(stamp) {
  const text = new Date(stamp).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' });
  return make('time', { datetime: stamp, title: stamp }, text);
}

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
export function fileId(id) {
  return make('code', {}, id);
}

/**
 * @param {Job} job
 * @returns {HTMLElement}
 */
export function jobLink(job) {
  return make('a', { href: `#/jobs/${job.id}` }, make('code', {}, shortId(job.id)));
}

/**
 * @param {string} name
 * @returns {HTMLElement}
 */
export function nameLink(name) {
  return make('a', { href: `#/names/${name}` }, name);
}

/**
 * @param {Job} job
 * @returns {HTMLElement}
 */
export function stateBadge({ state, progress }) {
  return make('span', { class: `badge ${state}` }, state, state === 'running' && ` ${percent(progress)}`);
}

/**
 * @param {Job} job
 * @returns {Content}
 */
export function tagLinks(job) {
  /** @type {string[]} */
  const tags = job.config.tags ?? [];
  return tags.length > 0 &&
    make('span', { class: 'tags' }, tags.map((tag) => make('a', { href: withQuery('#/jobs', { tag }) }, tag)));
}
