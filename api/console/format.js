// Numbers and ids, as people read them.

export const NONE = '–';

/**
 * @param {number} value
 * @returns {string}
 */
export function threeDigits(value) {
  return String(Number(value.toPrecision(3)));
}

/**
 * Without zeros at the end.
 * @param {number} value
 * @param {number} places
 * @returns {string}
 */
export function decimals(value, places) {
  return String(Number(value.toFixed(places)));
}

/**
 * @param {number} count
 * @returns {string}
 */
export function bytes(count) {
  const units = ['B', 'kB', 'MB', 'GB', 'TB'];
  const power = Math.min(Math.floor(Math.log10(Number(threeDigits(count)) || 1) / 3), units.length - 1);
  return `${threeDigits(count / 1000 ** power)}\xa0${units[power]}`;
}

/**
 * @param {number} count
 * @returns {string}
 */
export function milliseconds(count) {
  return count < 0.1 ? `${threeDigits(count * 1000)}\xa0µs` : `${threeDigits(count)}\xa0ms`;
}

/**
 * It is rounded down, so that only the whole is 100%.
 * @param {number} fraction
 * @returns {string}
 */
export function percent(fraction) {
  return `${Math.floor(fraction * 100)}%`;
}

/**
 * "3.9× smaller"
 * @param {number} before
 * @param {number} after
 * @param {string} lower The word for a fall.
 * @param {string} higher The word for a rise.
 * @returns {string}
 */
export function change(before, after, lower, higher) {
  const factor = (Math.max(before, after) / Math.min(before, after)).toFixed(1);
  return factor === '1.0' ? 'About the same' : `${factor}× ${after < before ? lower : higher}`;
}

/**
 * How long a job's last attempt took.
 * @param {Job} job
 * @returns {string}
 */
export function duration({ started_at, finished_at }) {
  if (!started_at || !finished_at) return NONE;
  const seconds = (Date.parse(finished_at) - Date.parse(started_at)) / 1000;
  if (seconds < 100) return `${seconds.toFixed(1)} s`;
  return seconds < 6000 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/**
 * @param {number} number
 * @param {string} noun
 * @returns {string}
 */
export function count(number, noun) {
  return `${number.toLocaleString('en')} ${noun}${number === 1 ? '' : 's'}`;
}

/**
 * @param {string} id
 * @returns {string}
 */
export function shortId(id) {
  return id.slice(0, 8);
}
