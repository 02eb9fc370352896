// Requests to the service. Paths are relative, so a proxy may put it under any prefix.

import { fill, find } from './dom.js';
import { credentials, renewToken } from './token.js';

const RETRY_MS = 1000;
const AWAY_STATUSES = [502, 503, 504];
const BROKEN_UPLOAD =
  'The upload broke off. Either the service went away, or a file has changed since you chose it: choose it again.';

/** The service did not answer, or cannot work for now. */
class Away extends Error {}

/**
 * The whole URL of a route, to show to the user.
 * @param {string} path
 * @returns {string}
 */
export function urlOf(path) {
  return new URL(path, location.origin + location.pathname).href;
}

/**
 * @param {number} ms
 * @returns {Promise<void>}
 */
export function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/**
 * @param {boolean} isAway
 * @returns {void}
 */
function showAway(isAway) {
  const text = isAway ? 'The service is not answering. The console keeps trying.' : '';
  if (find('#away').textContent !== text) fill(find('#away'), text);
}

/**
 * @param {Response} response
 * @returns {Promise<string>}
 */
async function detailOf(response) {
  const problem = await response.json().catch(() => null);
  return problem?.detail ?? problem?.error ?? `The answer was HTTP ${response.status} ${response.statusText}`;
}

/** @typedef {(headers: Record<string, string>) => Promise<Response>} Sender Fails as fetch does. */

/**
 * Sends a request until its token is accepted. Anything but a success is thrown.
 * @param {Sender} send
 * @returns {Promise<Response>}
 */
async function exchange(send) {
  for (;;) {
    const headers = credentials();
    const response = await send(headers).catch((error) => {
      throw error instanceof TypeError ? new Away('The service did not answer.') : error;
    });
    if (AWAY_STATUSES.includes(response.status)) throw new Away(await detailOf(response));
    showAway(false);
    if (response.ok) return response;
    if (response.status !== 401) throw new Error(await detailOf(response));
    if (!(await renewToken(headers))) throw new Error('This service needs a token.');
  }
}

/**
 * A GET, which waits for a service that is away.
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @returns {Promise<Response>}
 */
export async function read(path, signal) {
  for (;;) {
    try {
      return await exchange((headers) => fetch(path, { headers, signal, cache: 'no-store' }));
    } catch (error) {
      if (!(error instanceof Away)) throw error;
      showAway(true);
      await pause(RETRY_MS);
    }
  }
}

/**
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function get(path, signal) {
  return (await read(path, signal)).json();
}

/**
 * A request that changes something, and so is not repeated behind the user's back.
 * @param {Sender} send
 * @returns {Promise<any>}
 */
async function write(send) {
  try {
    return await (await exchange(send)).json();
  } catch (error) {
    // This read shows that the service is away, for as long as it is.
    if (error instanceof Away) read('v2').catch(() => {});
    throw error;
  }
}

/**
 * @param {'POST' | 'PUT'} method
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export function send(method, path, body) {
  return write((headers) => fetch(path, { method, headers, body: JSON.stringify(body) }));
}

/**
 * Posts a form, by XMLHttpRequest since fetch does not tell how far it has got.
 * @param {string} path
 * @param {FormData} form
 * @param {(sent: number, total: number) => void} onProgress
 * @param {AbortSignal} signal
 * @returns {Promise<any>}
 */
export function upload(path, form, onProgress, signal) {
  return write((headers) => new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open('POST', path);
    for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
    request.upload.onprogress = (event) => onProgress(event.loaded, event.total);
    request.onload = () => resolve(new Response(request.response, request));
    request.onerror = () => reject(new Away(BROKEN_UPLOAD));
    request.onabort = () => reject(signal.reason);
    signal.addEventListener('abort', () => request.abort());
    request.send(form);
  }));
}
