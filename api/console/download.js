// Saving a file of the service's.

import { read } from './api.js';
import { make } from './dom.js';
import { hasToken } from './token.js';

const HOLD_MS = 60_000;

/**
 * @param {string} path
 * @param {string} name Unless the service suggests another.
 * @returns {Promise<void>}
 */
export async function download(path, name) {
  const response = await read(path);
  const download = response.headers.get('Content-Disposition')?.match(/filename="(.+)"/)?.[1] ?? name;
  if (!hasToken()) {
    // Now that it is known to be there, the browser can stream it to disk itself.
    await response.body?.cancel();
    make('a', { href: path, download }).click();
    return;
  }
  // A link cannot carry the token, so the file passes through the browser's store of blobs.
  const href = URL.createObjectURL(await response.blob());
  make('a', { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), HOLD_MS);
}
