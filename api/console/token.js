// The token: asking for it, and keeping it for as long as the tab lives. It leaves only in a header.

import { find } from './dom.js';

// Behind a proxy, several services may share an origin.
const KEY = `quantd token ${location.pathname}`;

/** @type {HTMLDialogElement} */
const dialog = find('#sign-in');

/** @type {Storage | undefined} */
let storage;
try {
  storage = sessionStorage;
} catch {
  // The browser allows this site none, so the token lasts until a reload.
}

let token = storage?.getItem(KEY) ?? '';

/** @returns {Record<string, string>} */
export function credentials() {
  return token ? { Authorization: `Bearer ${token}` } : {};
}

/** @returns {boolean} */
export function hasToken() {
  return token !== '';
}

/**
 * @param {string} value
 * @returns {void}
 */
function keep(value) {
  token = value;
  storage?.setItem(KEY, value);
  find('#sign-out').hidden = !value;
}

/**
 * For a request that was refused. All such requests wait for the one dialog.
 * @param {Record<string, string>} refused The credentials that it had.
 * @returns {Promise<boolean>} Whether there are others to try.
 */
export async function renewToken(refused) {
  if (token && refused.Authorization !== credentials().Authorization) return true;
  if (!dialog.open) {
    find('#token-refusal').hidden = !refused.Authorization;
    keep('');
    dialog.showModal();
  }
  await new Promise((resolve) => dialog.addEventListener('close', resolve, { once: true }));
  return hasToken();
}

dialog.addEventListener('submit', () => keep(find('#token').value.trim()));
dialog.addEventListener('close', () => find('#sign-in form').reset());
find('#sign-out').addEventListener('click', () => {
  keep('');
  location.reload();
});
keep(token);
