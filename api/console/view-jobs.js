// #/jobs?state=&tag=&cursor= lists jobs, and lets some be ticked for comparison.

import { get, pause } from './api.js';
import { fill, make } from './dom.js';
import { isLive } from './events.js';
import { duration, shortId } from './format.js';
import { button, card, field, heading, jobLink, pager, stateBadge, table, tagLinks, time, withQuery } from './parts.js';

const PAGE_SIZE = '25';
const REFRESH_MS = 2000;
const STATES = ['queued', 'running', 'succeeded', 'failed', 'cancelled'];

/**
 * They stay ticked from page to page, and from filter to filter.
 * @type {Set<string>}
 */
const ticked = new Set();

/**
 * @param {URLSearchParams} query
 * @returns {HTMLElement}
 */
function filters(query) {
  const state = make('select', { name: 'state' }, make('option', { value: '' }, 'any'),
    STATES.map((name) => make('option', { selected: name === query.get('state') }, name)));
  const tag = make('input', { name: 'tag', type: 'search', size: 14, value: query.get('tag') ?? '' });
  /** @type {(event: SubmitEvent) => void} */
  const submit = (event) => {
    event.preventDefault();
    const address = withQuery('#/jobs', { state: state.value, tag: tag.value });
    if (address === location.hash) dispatchEvent(new Event('hashchange'));
    else location.hash = address;
  };
  return make('form', { class: 'row fields', role: 'search', submit },
    field('State', state), field('Tag', tag), make('button', {}, 'Filter'));
}

/** @returns {{element: HTMLElement, box: (job: Job) => HTMLElement}} */
function comparer() {
  const compare = button('', () => location.assign(`#/compare?jobs=${[...ticked].join(',')}`));
  const clear = button('Untick all', () => {
    ticked.clear();
    boxes.forEach((box) => (box.checked = false));
    boxes[0]?.focus();
    show();
  }, 'quiet');
  /** @type {HTMLInputElement[]} */
  const boxes = [];
  const show = () => {
    fill(compare, ticked.size < 2 ? 'Tick jobs to compare' : `Compare ${ticked.size} jobs`);
    compare.disabled = ticked.size < 2;
    clear.hidden = ticked.size === 0;
  };
  show();
  return {
    element: make('div', { class: 'row' }, compare, clear),
    box({ id }) {
      const label = `Compare job ${shortId(id)}`;
      const box = make('input', { type: 'checkbox', checked: ticked.has(id), 'aria-label': label });
      box.addEventListener('change', () => {
        ticked[box.checked ? 'add' : 'delete'](id);
        show();
      });
      boxes.push(box);
      return box;
    },
  };
}

/** @typedef {{job: Job, state: HTMLElement, took: HTMLElement}} Row */

/**
 * @param {Row} row
 * @returns {void}
 */
function showRow({ job, state, took }) {
  fill(state, stateBadge(job));
  fill(took, duration(job));
}

/**
 * Rows change where they stand, so that nothing moves under the pointer, and the focus is kept.
 * @param {Row[]} rows
 * @param {string} path The request that listed them.
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
async function keepFresh(rows, path, signal) {
  while (rows.some(({ job }) => isLive(job)) && !signal.aborted) {
    await pause(REFRESH_MS);
    if (document.hidden) continue;
    /** @type {Page<Job>} */
    const { items } = await get(path, signal);
    for (const row of rows.filter(({ job }) => isLive(job))) {
      row.job = items.find(({ id }) => id === row.job.id) ?? (await get(`jobs/${row.job.id}`, signal));
      showRow(row);
    }
  }
}

/** @type {View} */
export async function jobsView({ query, signal }) {
  const path = withQuery('jobs', {
    state: query.get('state'), tag: query.get('tag'), cursor: query.get('cursor'), limit: PAGE_SIZE,
  });
  /** @type {Page<Job>} */
  const page = await get(path, signal);
  const rows = page.items.map((job) => ({ job, state: make('span'), took: make('span', { class: 'figure' }) }));
  rows.forEach(showRow);
  keepFresh(rows, path, signal).catch(() => {}); // The list stays as it was last seen.

  const { element: compare, box } = comparer();
  const headings = [make('span', { class: 'unseen' }, 'Compare'), 'Job', 'State', 'Precision', 'Created', 'Took'];
  const cells = rows.map(({ job, state, took }) => [
    box(job),
    make('div', { class: 'row' }, jobLink(job), job.config.name && make('span', {}, job.config.name), tagLinks(job)),
    state, job.config.precision, time(job.created_at), took,
  ]);
  const invitation = ['There are no jobs yet. ', make('a', { href: '#/' }, 'Start one.')];
  const nothing = query.toString() ? 'No job matches.' : invitation;
  const content = [
    heading('Jobs'),
    make('div', { class: 'row fields apart' }, filters(query), compare),
    card(null, rows.length > 0 ? table('Jobs', headings, cells, { wideOnly: [3, 4, 5] }) : make('p', {}, nothing)),
    pager('#/jobs', query, page.next),
  ];
  return { title: 'Jobs', content };
}
