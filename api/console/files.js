// The files that a user picks or drops, folders and all.

export const PREPROCESSOR = 'preprocessor_config.json';

/**
 * @param {FileList} list
 * @returns {Chosen[]}
 */
export function picked(list) {
  return tidy([...list].map((file) => ({ path: file.webkitRelativePath || file.name, file })));
}

/**
 * @param {DataTransfer} transfer It must be passed while its event lasts.
 * @returns {Promise<Chosen[]>}
 */
export async function dropped(transfer) {
  const entries = [...transfer.items].flatMap((item) => item.webkitGetAsEntry() ?? []);
  return entries.length > 0 ? tidy(await walk(entries)) : picked(transfer.files);
}

/**
 * @param {FileSystemEntry[]} entries
 * @returns {Promise<Chosen[]>}
 */
async function walk(entries) {
  return (await Promise.all(entries.map(filesOf))).flat();
}

/**
 * @param {FileSystemEntry} entry
 * @returns {Promise<Chosen[]>}
 */
async function filesOf(entry) {
  if (entry.isFile) {
    const leaf = /** @type {FileSystemFileEntry} */ (entry);
    const file = await new Promise((resolve, reject) => leaf.file(resolve, reject));
    return [{ path: entry.fullPath.slice(1), file }];
  }
  // A folder gives its entries a hundred or so at a time.
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  const entries = [];
  for (;;) {
    const some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (some.length === 0) return walk(entries);
    entries.push(...some);
  }
}

/**
 * Sorts them, and leaves out what is hidden inside a folder, such as .git.
 * @param {Chosen[]} files
 * @returns {Chosen[]}
 */
function tidy(files) {
  return files.filter(({ path }) => !path.includes('/.')).sort((a, b) => (a.path < b.path ? -1 : 1));
}

/**
 * The names of the files and folders that the user chose.
 * @param {Chosen[]} files
 * @returns {string[]}
 */
export function rootsOf(files) {
  return [...new Set(files.map(({ path }) => path.split('/')[0]))];
}

/**
 * Whether they go as a tar, or are one file that goes as it is.
 * @param {Chosen[]} files
 * @returns {boolean}
 */
export function needPacking(files) {
  return files.length > 1 || files[0].path.includes('/');
}
