// Shows the view that the address names. Addresses are fragments, so the service has only one page to serve.

import { get } from './api.js';
import { fill, find, make } from './dom.js';
import { button, failure, heading } from './parts.js';
import { compareView } from './view-compare.js';
import { jobView } from './view-job.js';
import { jobsView } from './view-jobs.js';
import { nameView, namesView } from './view-names.js';
import { newJobView } from './view-new.js';
import { reportView } from './view-report.js';

/** @type {{pattern: RegExp, view: View, section: string}[]} */
const ROUTES = [
  { pattern: /^\/?$/, view: newJobView, section: '#/' },
  { pattern: /^\/jobs$/, view: jobsView, section: '#/jobs' },
  { pattern: /^\/jobs\/(\w+)$/, view: jobView, section: '#/jobs' },
  { pattern: /^\/jobs\/(\w+)\/report$/, view: reportView, section: '#/jobs' },
  { pattern: /^\/compare$/, view: compareView, section: '#/jobs' },
  { pattern: /^\/names$/, view: namesView, section: '#/names' },
  { pattern: /^\/names\/(\w[\w.-]*)$/, view: nameView, section: '#/names' },
];

let visit = new AbortController();
let isIntroduced = false;

/**
 * The first request, so a token is asked for before any upload needs it.
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
async function introduce(signal) {
  const { version } = await get('v2', signal);
  fill(find('#version'), `quantd ${version}`);
  isIntroduced = true;
}

/**
 * @param {string} [section]
 * @returns {void}
 */
function markSection(section) {
  for (const link of document.querySelectorAll('header a')) {
    if (link.getAttribute('href') === section) link.setAttribute('aria-current', 'page');
    else link.removeAttribute('aria-current');
  }
}

/**
 * @param {AbortSignal} signal
 * @returns {Promise<Rendering>}
 */
async function render(signal) {
  const [path, ...query] = location.hash.slice(1).split('?');
  const route = ROUTES.find(({ pattern }) => pattern.test(path));
  markSection(route?.section);
  if (!route) return { title: 'No such page', content: [heading('No such page'), make('p', {}, 'Choose one above.')] };
  try {
    if (!isIntroduced) await introduce(signal);
    const id = path.match(route.pattern)?.[1] ?? '';
    return await route.view({ id, query: new URLSearchParams(query.join('?')), signal });
  } catch (error) {
    const title = 'This page cannot be shown';
    const retry = make('div', {}, button('Try again', navigate));
    return { title, content: [heading(title), make('div', { role: 'alert' }, failure('', error)), retry] };
  }
}

/** @returns {Promise<void>} */
async function navigate() {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const main = find('main');
  main.setAttribute('aria-busy', 'true');
  const { title, content } = await render(signal);
  if (signal.aborted) return;

  const isFirst = !find('main h1');
  document.title = `${title} · quantd`;
  fill(main, content);
  main.removeAttribute('aria-busy');
  if (isFirst) return;
  scrollTo(0, 0);
  find('main h1').focus();
}

// A file that misses its picker is not to replace the console.
addEventListener('dragover', (event) => {
  if (event.defaultPrevented || !event.dataTransfer?.types.includes('Files')) return;
  event.preventDefault();
  event.dataTransfer.dropEffect = 'none';
});
addEventListener('hashchange', navigate);
navigate();
