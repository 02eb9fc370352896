// Editing a config. Its JSON is the whole of it; each field shows and changes one value there.

import { fill, make } from './dom.js';
import { field, notice } from './parts.js';

/** @typedef {HTMLInputElement | HTMLSelectElement} Control */

/**
 * @param {unknown} value
 * @returns {boolean}
 */
function isObject(value) {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/**
 * @param {string} text
 * @param {string} what
 * @returns {Config}
 */
export function parseObject(text, what) {
  let value;
  try {
    value = JSON.parse(text.trim() || '{}');
  } catch (error) {
    throw new Error(`${what} is not JSON: ${/** @type {Error} */ (error).message}`);
  }
  if (!isObject(value)) throw new Error(`${what} must be a JSON object, in braces.`);
  return value;
}

/**
 * A copy with one value changed. Undefined removes it, and any object that this leaves empty.
 * @param {any} object
 * @param {string[]} path
 * @param {unknown} value
 * @returns {Config | undefined}
 */
function withValue(object, [key, ...rest], value) {
  const copy = isObject(object) ? { ...object } : {};
  copy[key] = rest.length > 0 ? withValue(copy[key], rest, value) : value;
  if (copy[key] === undefined) delete copy[key];
  return Object.keys(copy).length > 0 ? copy : undefined;
}

/**
 * What a control holds when the config has no such value.
 * @param {Setting} setting
 * @returns {string}
 */
function blankOf({ choices }) {
  return choices ? Object.keys(choices)[0] : '';
}

/**
 * What is no number stays text, for the service to refuse by name.
 * @param {string} text
 * @param {Setting} setting
 * @returns {unknown}
 */
function valueOf(text, setting) {
  const { kind } = setting;
  if (text.trim() === blankOf(setting)) return undefined;
  if (kind === 'words') return text.split(',').map((word) => word.trim()).filter(Boolean);
  if (kind !== 'number' && kind !== 'numbers') return text;
  const numbers = text.split(/[\s,;x×()[\]]+/).filter(Boolean).map(Number);
  if (!numbers.every(Number.isFinite)) return text;
  return numbers.length === 1 ? numbers[0] : numbers;
}

/**
 * @param {unknown} value
 * @returns {string}
 */
function textOf(value) {
  if (Array.isArray(value)) return value.map(textOf).join(', ');
  return isObject(value) ? JSON.stringify(value) : String(value);
}

/**
 * @param {Setting} setting
 * @returns {Control}
 */
function makeControl({ path, kind, choices, attributes }) {
  const name = path.join('.');
  if (choices) {
    return make('select', { name }, Object.entries(choices).map(([value, label]) => make('option', { value }, label)));
  }
  const type = kind === 'number' ? { type: 'number', step: 'any' } : {};
  return make('input', { name, autocomplete: 'off', ...type, ...attributes });
}

export class ConfigEditor {
  #json = make('textarea', { name: 'config', rows: 10, spellcheck: 'false', input: () => this.#refresh() }, '{}');
  #fault = make('div', { role: 'status' });
  /** @type {Map<Control, Setting>} */
  #controls = new Map();
  #onChange;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** @returns {boolean} */
  get isValid() {
    return !this.#json.validity.customError;
  }

  /**
   * Throws if the JSON is wrong.
   * @returns {Config}
   */
  get value() {
    return parseObject(this.#json.value, 'The config');
  }

  /**
   * @param {string[]} path
   * @param {unknown} value
   * @param {Control} [source] The field that is being typed in, which is left as it is.
   * @returns {void}
   */
  set(path, value, source) {
    this.#json.value = JSON.stringify(withValue(this.value, path, value) ?? {}, null, 2);
    this.#refresh(source);
  }

  /**
   * @param {Setting[]} settings
   * @returns {HTMLElement}
   */
  fields(settings) {
    return make('div', { class: 'grid' }, settings.map((setting) => {
      const control = makeControl(setting);
      const commit = () => this.set(setting.path, valueOf(control.value, setting), control);
      control.addEventListener(setting.choices ? 'change' : 'input', commit);
      this.#controls.set(control, setting);
      return field(setting.label, control, setting.hint);
    }));
  }

  /** @returns {Content} */
  jsonField() {
    return [field('Config', this.#json, 'It follows the fields above, and takes every other key too.'), this.#fault];
  }

  /**
   * While the JSON is wrong the fields are off, since they would overwrite it.
   * @param {Control} [source]
   * @returns {void}
   */
  #refresh(source) {
    let config;
    let fault = '';
    try {
      config = this.value;
    } catch (error) {
      fault = /** @type {Error} */ (error).message;
    }
    this.#json.setCustomValidity(fault);
    fill(this.#fault, fault && notice('warning', 'The fields are off until this is mended', fault));
    for (const [control, setting] of this.#controls) {
      control.disabled = !config;
      if (!config || control === source) continue;
      control.value = textOf(setting.path.reduce((object, key) => object?.[key], config) ?? blankOf(setting));
    }
    this.#onChange();
  }
}
