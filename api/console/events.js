// Following a job. EventSource cannot send a token, so the stream is read here.

import { pause, read } from './api.js';

const RECONNECT_MS = 500;

/**
 * @param {Job} job
 * @returns {boolean}
 */
export function isLive(job) {
  return job.state === 'queued' || job.state === 'running';
}

/**
 * The jobs in a stream, until it ends or breaks, or the tab is hidden. A browser has six connections for all its tabs,
 * so those in the background must not hold one.
 * @param {Response} response
 * @returns {AsyncGenerator<Job>}
 */
async function* eventsOf(response) {
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  document.addEventListener('visibilitychange', () => reader.cancel().catch(() => {}), { once: true });
  let unread = '';
  for (;;) {
    const piece = await reader.read().catch(() => null);
    if (!piece || piece.done) return;
    const lines = (unread + piece.value).split('\n');
    unread = lines.pop() ?? '';
    for (const line of lines) {
      if (line.startsWith('data:')) yield JSON.parse(line.slice('data:'.length));
    }
  }
}

/**
 * Tells of each change, through restarts of the service, and gives the job once it has ended.
 * @param {string} id
 * @param {(job: Job) => void} onChange
 * @param {AbortSignal} signal
 * @returns {Promise<Job>}
 */
export async function follow(id, onChange, signal) {
  for (;;) {
    while (document.hidden) await pause(RECONNECT_MS);
    for await (const job of eventsOf(await read(`jobs/${id}/events`, signal))) {
      if (!isLive(job)) return job;
      onChange(job);
    }
    await pause(RECONNECT_MS);
  }
}
