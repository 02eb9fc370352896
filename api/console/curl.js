// The commands, for a POSIX shell, that do what the console does.

import { urlOf } from './api.js';
import { PREPROCESSOR, needPacking, rootsOf } from './files.js';
import { hasToken } from './token.js';

/**
 * @param {string} word
 * @returns {string}
 */
function quote(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/**
 * So that it is not taken for an option, or for standard input.
 * @param {string} name
 * @returns {string}
 */
function asPath(name) {
  return name.startsWith('-') ? `./${name}` : name;
}

/**
 * curl has a syntax of its own within the word, in which commas and semicolons count.
 * @param {string} part
 * @param {string} name
 * @returns {string}
 */
function filePart(part, name) {
  const path = /^[\w.-]+$/.test(name) ? asPath(name) : `"${asPath(name).replace(/["\\]/g, '\\$&')}"`;
  return `-F ${quote(`${part}=@${path}`)}`;
}

/**
 * The token stays in the user's environment.
 * @param {string[]} options
 * @returns {string}
 */
function submission(options) {
  const authorization = hasToken() ? ['-H "Authorization: Bearer $QUANTD_TOKEN"'] : [];
  return [`curl --fail-with-body ${quote(urlOf('quantize'))}`, ...authorization, ...options].join(' \\\n  ');
}

/**
 * To be run in the folder where the files were chosen.
 * @param {{name: string, files: Chosen[]}[]} inputs
 * @param {Config} config
 * @returns {string}
 */
export function uploadCommand(inputs, config) {
  const commands = [];
  const options = [];
  for (const { name, files } of inputs) {
    const archive = `quantd-${name}.tar`;
    const roots = rootsOf(files).map((root) => quote(asPath(root)));
    if (needPacking(files)) commands.push(`tar -chf ${archive} --exclude ${PREPROCESSOR} ${roots.join(' ')}`);
    options.push(filePart(name, needPacking(files) ? archive : files[0].path));
  }
  if (Object.keys(config).length > 0) options.push(`--form-string ${quote(`config=${JSON.stringify(config)}`)}`);
  return [...commands, submission(options)].join(' &&\n');
}

/**
 * Runs a job again, on the files that the service has.
 * @param {Job} job
 * @returns {string}
 */
export function repeatCommand({ inputs, config }) {
  const given = Object.fromEntries(Object.entries(inputs).filter(([, id]) => id));
  return submission([`-d ${quote(JSON.stringify({ ...given, config }))}`]);
}
