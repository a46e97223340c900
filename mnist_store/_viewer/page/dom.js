// Finding and making elements. Text only ever enters the page as text.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function find(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`The page has no ${id}.`);
  return found;
}

/** @param {string} id */
export const part = (id) => find(id, HTMLElement);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function make(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {number} count */
export const spelled = (count) => count.toLocaleString("en");

/** An error that the page already shows in another way, and takes back by itself. */
export class Told extends Error {}

/** @param {unknown} problem An error or a message, or nothing to clear the last one. */
export function report(problem) {
  if (problem instanceof Told) return;
  part("problem").hidden = !problem;
  part("problem").textContent = problem instanceof Error ? problem.message : `${problem ?? ""}`;
}

/** @param {unknown} error It is cleared, unless another has been reported since. */
export function withdraw(error) {
  if (error instanceof Error && part("problem").textContent === error.message) report(null);
}
