// The place where one input of a job is dropped or picked.

import { fill, make, newId } from './dom.js';
import { PREPROCESSOR, dropped, needPacking, picked, rootsOf } from './files.js';
import { bytes, count } from './format.js';
import { button, failure, notice } from './parts.js';

/**
 * @param {Chosen[]} files
 * @returns {string}
 */
function summarise(files) {
  const roots = rootsOf(files);
  const names = roots.slice(0, 2).join(', ') + (roots.length > 2 ? ', …' : '');
  const size = bytes(files.reduce((sum, { file }) => sum + file.size, 0));
  return needPacking(files) ? `${names} · ${count(files.length, 'file')} · ${size}` : `${names} · ${size}`;
}

export class Picker {
  /** @type {Chosen[]} */
  files = [];
  #summary = make('p', { role: 'status' });
  #alert = make('div', { role: 'alert' });
  #chooseFiles = button('Choose files', () => this.#fileInput.click());
  #remove = button('Remove', () => this.#clear(), 'quiet');
  #fileInput;
  #listener;

  /**
   * @param {{name: string, title: string, hint: string}} input
   * @param {{onChange: () => void, onPreprocessor: (file: File) => Promise<void>}} listener
   */
  constructor({ name, title, hint }, listener) {
    this.name = name;
    this.#listener = listener;
    this.#fileInput = this.#makeInput({ name, multiple: true });
    const folderInput = this.#makeInput({ name: `${name}-folder`, webkitdirectory: true });
    const chooseFolder = button('Choose a folder', () => folderInput.click());
    const titleId = newId();
    this.element = make('div', { class: 'picker stack', role: 'group', 'aria-labelledby': titleId },
      make('h2', { id: titleId }, title),
      this.#summary,
      make('div', { class: 'row' }, this.#chooseFiles, chooseFolder, this.#remove),
      make('small', {}, hint),
      this.#alert, this.#fileInput, folderInput);
    this.#acceptDrops();
    this.#show();
  }

  /**
   * Brings the user here.
   * @param {string} reason
   * @returns {void}
   */
  demand(reason) {
    fill(this.#alert, notice('bad', reason));
    this.#chooseFiles.focus();
  }

  /**
   * @param {Record<string, string | boolean>} attributes
   * @returns {HTMLInputElement}
   */
  #makeInput(attributes) {
    const input = make('input', { type: 'file', hidden: true, ...attributes });
    input.addEventListener('change', () => {
      this.#take(picked(/** @type {FileList} */ (input.files)));
      input.value = ''; // Or choosing the same file again would be no change.
    });
    return input;
  }

  /** @returns {void} */
  #acceptDrops() {
    const { element } = this;
    element.addEventListener('dragover', (event) => {
      event.preventDefault();
      element.classList.add('target');
    });
    element.addEventListener('dragleave', () => element.classList.remove('target'));
    element.addEventListener('drop', (event) => {
      event.preventDefault();
      element.classList.remove('target');
      if (event.dataTransfer && !this.#chooseFiles.matches(':disabled')) this.#take(dropped(event.dataTransfer));
    });
  }

  /**
   * A preprocessor's config is no part of the input, so when it comes alone the files stay.
   * @param {Chosen[] | Promise<Chosen[]>} choice
   * @returns {Promise<void>}
   */
  async #take(choice) {
    fill(this.#alert);
    try {
      const all = await choice;
      if (all.length === 0) throw new Error('There is no file in what you chose.');
      const files = all.filter(({ file }) => file.name !== PREPROCESSOR);
      if (files.length > 0) this.#set(files);
      const preprocessor = all.find(({ file }) => file.name === PREPROCESSOR);
      if (preprocessor) await this.#listener.onPreprocessor(preprocessor.file);
    } catch (error) {
      fill(this.#alert, failure('That could not be used', error));
    }
  }

  /** @returns {void} */
  #clear() {
    this.#set([]);
    this.#chooseFiles.focus();
  }

  /**
   * @param {Chosen[]} files
   * @returns {void}
   */
  #set(files) {
    this.files = files;
    this.#show();
    this.#listener.onChange();
  }

  /** @returns {void} */
  #show() {
    const isFilled = this.files.length > 0;
    fill(this.#summary, isFilled ? summarise(this.files) : 'Drop files or a folder here.');
    this.element.classList.toggle('filled', isFilled);
    this.#remove.hidden = !isFilled;
  }
}
