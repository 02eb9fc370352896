// #/jobs/ID/report shows a job's report.html. A link could not carry the token, so the page is fetched, and put in a
// frame where no script runs.

import { read } from './api.js';
import { make } from './dom.js';
import { shortId } from './format.js';
import { heading } from './parts.js';

/**
 * @param {HTMLIFrameElement} frame
 * @param {string} html
 * @returns {void}
 */
function showIn(frame, html) {
  const inside = /** @type {Window & typeof globalThis} */ (frame.contentWindow);
  const root = new inside.DOMParser().parseFromString(html, 'text/html').documentElement;
  inside.document.documentElement.replaceWith(root);
  // It is as tall as the report, so that only the page scrolls.
  const fit = () => frame.setAttribute('height', String(Math.ceil(root.getBoundingClientRect().height)));
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(root);
}

/** @type {View} */
export async function reportView({ id, signal }) {
  const html = await (await read(`jobs/${id}/report.html`, signal)).text();
  const title = `Report of job ${shortId(id)}`;
  const frame = make('iframe', { src: 'console/frame.html', sandbox: 'allow-same-origin', title });
  frame.addEventListener('load', () => showIn(frame, html));
  const back = make('a', { href: `#/jobs/${id}` }, 'Back to the job');
  return { title, content: [make('div', { class: 'row apart' }, heading(title), back), frame] };
}
