// The review: marks, which the server keeps, and whether the data is still as it was opened.

import { ask } from "./api.js";
import { find, part, report, spelled } from "./dom.js";

/**
 * @typedef {object} State
 * @property {string} opening Changes whenever the server opens the data anew.
 * @property {boolean} isStale
 * @property {boolean} canSave
 * @property {[string, number, string][]} marks A split, a row, and "drop" or a class.
 */

const POLL_MS = 2000;
let opening = "";
/** @type {Map<string, string>} */
let marks = new Map();
let inTurn = Promise.resolve();

/** @type {(split: string, row: number | string) => string | undefined} */
export const of = (split, row) => marks.get(`${row} ${split}`);

/** @type {(split: string, row: number | string, mark: string) => Promise<void>} */
export const set = (split, row, mark) => change("mark", { split, row, mark });

/** @type {(split: string, row: number | string) => Promise<void>} */
export const toggleDrop = (split, row) => set(split, row, of(split, row) === "drop" ? "" : "drop");

/**
 * The keys that mark a row: D drops it, and a digit gives it that label.
 * @type {(key: string) => ((split: string, row: number | string) => Promise<void>) | undefined}
 */
export function forKey(key) {
  if (key === "d" || key === "Delete") return toggleDrop;
  return /^\d$/.test(key) ? (split, row) => set(split, row, key) : undefined;
}

/** @type {(name: string, query?: import("./api.js").Query) => Promise<void>} */
function change(name, query) {
  const options = { method: "POST", headers: { "X-Opening": opening } };
  return (inTurn = inTurn.then(() => ask(name, query, options).then(show, report)));
}

/** @param {State} state */
function show(state) {
  if (opening && state.opening !== opening) return location.reload();
  opening = state.opening;
  marks = new Map(state.marks.map(([split, row, mark]) => [`${row} ${split}`, mark]));
  part("review").hidden = !marks.size && part("review").hidden;
  part("marked").textContent = `${spelled(marks.size)} marked`;
  Object.assign(find("save", HTMLButtonElement), { hidden: !state.canSave, disabled: !marks.size });
  part("stale").hidden = !state.isStale;
  part("refresh").hidden = false;
  part("stale-text").textContent = "The archive has changed, so these rows may be out of date.";
  dispatchEvent(new Event("marks"));
}

export async function watch() {
  inTurn = inTurn.then(() => ask("state").then(show, showLoss));
  await inTurn;
  setTimeout(watch, POLL_MS);
}

/** @param {Error} error */
function showLoss(error) {
  part("stale-text").textContent = error.message;
  [part("stale").hidden, part("refresh").hidden] = [false, true];
}

part("undo").addEventListener("click", () => change("undo"));
part("save").addEventListener("click", () => change("save"));
part("refresh").addEventListener("click", () => {
  const question = "Refreshing drops your marks, which you can download first. Go on?";
  if (!marks.size || confirm(question)) change("refresh");
});
addEventListener("keydown", (event) => {
  const isUndo = event.key === "u" || (event.key === "z" && (event.ctrlKey || event.metaKey));
  if (isUndo && !(event.target instanceof HTMLInputElement)) change("undo");
});
