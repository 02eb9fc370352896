// Making elements. Every string becomes a text node, so nothing that a model or a user has named can be markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} attributes
 *   A function listens for the event of its name; false and undefined are left out.
 * @param {...Content} content
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, attributes = {}, ...content) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? '' : String(value));
  }
  fill(element, content);
  return element;
}

/**
 * Replaces what an element holds.
 * @param {Element} element
 * @param {...Content} content
 * @returns {void}
 */
export function fill(element, ...content) {
  element.replaceChildren(...flatten(content));
}

/**
 * @param {Content} content
 * @returns {(Node | string)[]}
 */
function flatten(content) {
  if (Array.isArray(content)) return content.flatMap(flatten);
  return content ? [content] : [];
}

/**
 * An element of index.html.
 * @param {string} selector
 * @returns {any}
 */
export function find(selector) {
  return document.querySelector(selector);
}

let ids = 0;

/** @returns {string} */
export function newId() {
  return `element-${++ids}`;
}

/**
 * Tells a screen reader what others can see.
 * @param {string} text
 * @returns {void}
 */
export function announce(text) {
  fill(find('#announcements'), text);
}
