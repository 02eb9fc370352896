// Packing files as a tar. The blob only refers to them, so they are read as it is sent, and never held in memory.
// It has no times or owners, so the same files give the same id.

const BLOCK_BYTES = 512;
const NAME_BYTES = 100;
const SIZE_LIMIT = 8 ** 11;
const encoder = new TextEncoder();

/**
 * @param {number} value
 * @param {number} digits
 * @returns {string}
 */
function octal(value, digits) {
  return value.toString(8).padStart(digits, '0');
}

/**
 * @param {string} path
 * @param {number} size
 * @param {string} type
 * @returns {Uint8Array}
 */
function header(path, size, type) {
  const block = new Uint8Array(BLOCK_BYTES);
  /** @type {(offset: number, text: string) => unknown} */
  const put = (offset, text) => encoder.encodeInto(text, block.subarray(offset));
  encoder.encodeInto(path, block.subarray(0, NAME_BYTES));
  put(100, octal(0o644, 7)); // The mode, owner, group, size and time.
  put(108, octal(0, 7));
  put(116, octal(0, 7));
  put(124, octal(size < SIZE_LIMIT ? size : 0, 11));
  put(136, octal(0, 11));
  put(148, ' '.repeat(8)); // The checksum counts its own place as spaces.
  put(156, type);
  put(257, 'ustar\x0000');
  put(148, `${octal(block.reduce((sum, byte) => sum + byte), 6)}\0`);
  return block;
}

/**
 * A line of a pax header. The length at its start counts its own digits.
 * @param {string} key
 * @param {string | number} value
 * @returns {string}
 */
function paxRecord(key, value) {
  const rest = ` ${key}=${value}\n`;
  const restBytes = encoder.encode(rest).length;
  const estimate = restBytes + String(restBytes).length;
  return `${restBytes + String(estimate).length}${rest}`;
}

/**
 * @param {string} path
 * @param {Blob} content
 * @param {string} type
 * @returns {BlobPart[]}
 */
function entry(path, content, type) {
  const padding = (BLOCK_BYTES - (content.size % BLOCK_BYTES)) % BLOCK_BYTES;
  return [header(path, content.size, type), content, new Uint8Array(padding)];
}

/**
 * @param {Chosen} chosen
 * @returns {BlobPart[]}
 */
function member({ path, file }) {
  const plain = entry(path, file, '0');
  if (encoder.encode(path).length <= NAME_BYTES && file.size < SIZE_LIMIT) return plain;
  const extension = new Blob([paxRecord('path', path), paxRecord('size', file.size)]);
  return [...entry('pax', extension, 'x'), ...plain];
}

/**
 * @param {Chosen[]} files
 * @returns {Blob}
 */
export function tar(files) {
  return new Blob([...files.flatMap(member), new Uint8Array(2 * BLOCK_BYTES)]);
}
