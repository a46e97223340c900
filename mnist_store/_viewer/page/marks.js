// The marks, which the server keeps, and the bar that saves, loads and undoes them.

import * as api from "./api.js";
import { find, make, part, report, spelled, Told } from "./dom.js";
import * as input from "./input.js";

/** @typedef {"drop" | "relabel" | "keep"} Action */
/** @typedef {{action: Action, title: string}} Mark The title is that of the new class. */
/** @typedef {{place: api.Place, action: Action | null, label?: number}} Decision */

/**
 * @typedef {object} State
 * @property {string} opening
 * @property {boolean} isStale
 * @property {boolean} isSaving
 * @property {boolean} canRefresh
 * @property {boolean} canSave
 * @property {boolean} canUndo
 * @property {[string, number, Action, string][]} marks
 * @property {string | null} setAside Why some marks do not fit the data as it is now.
 * @property {string[]} warnings
 * @property {string | null} [message] What a change has to tell.
 */

const POLL_MS = 2000;
const file = find("marks-file", HTMLInputElement);
const save = find("save", HTMLButtonElement);

/** @type {Map<string, Mark>} */
let marks = new Map();
/** Changes go one at a time, so that they and their answers keep their order. */
let queue = Promise.resolve();
let changeCount = 0;
let isSaving = false;

/** @type {(place: {split: string, row: number}) => Mark | undefined} */
export const of = ({ split, row }) => marks.get(`${row} ${split}`);

/** @param {Mark | undefined} mark */
export function caption(mark) {
  return mark ? { drop: "✕ drop", keep: "✓ keep", relabel: `→ ${mark.title}` }[mark.action] : "";
}

/** @param {Decision[]} decisions They are one step for Undo. */
export const decide = (decisions) => inTurn(() => sendDecisions(decisions));

/** @type {(place: api.Place, action: Action) => Promise<void>} */
export function toggle(place, action) {
  return inTurn(() => sendDecisions([{ place, action: of(place)?.action === action ? null : action }]));
}

export const undo = () => inTurn(() => send("undo"));

/** @param {() => Promise<void>} change */
function inTurn(change) {
  queue = queue.then(change).catch(fail);
  return queue;
}

/** @param {unknown} error */
function fail(error) {
  report(error instanceof Told ? "The last change was not made, as the server did not answer." : error);
}

/** @param {Decision[]} decisions */
function sendDecisions(decisions) {
  const rows = decisions.map(({ place, action, label }) => [place.split, place.row, action, label ?? null]);
  return send("mark", JSON.stringify(rows), decisions[0].place.opening);
}

/** @type {(name: string, body?: BodyInit, opening?: string) => Promise<void>} */
async function send(name, body, opening = api.opening) {
  changeCount++;
  /** @type {State} */
  const state = await api.ask(name, {}, { method: "POST", headers: { "X-Opening": opening }, body });
  changeCount++;
  if (state.message || !isSaving) tell(state.message ?? "");
  if (name !== "mark") report(null);
  show(state);
}

/** @param {string} message */
function tell(message) {
  part("message").textContent = message;
}

/** @param {State} state */
function show(state) {
  if (state.opening !== api.opening) return void dispatchEvent(new Event("reopened"));
  marks = new Map(state.marks.map(([split, row, action, title]) => [`${row} ${split}`, { action, title }]));
  const kept = state.marks.filter(([, , action]) => action === "keep").length;
  const changed = marks.size - kept;
  part("marked").textContent = `${spelled(changed)} marked${kept ? `, ${spelled(kept)} kept` : ""}`;
  find("clear", HTMLButtonElement).disabled = !marks.size;
  part("download").hidden = !marks.size && !state.setAside;
  find("undo", HTMLButtonElement).disabled = !state.canUndo;
  save.hidden = !state.canSave;
  save.disabled = !changed || isSaving || state.isSaving;
  part("stale").hidden = !state.isStale;
  part("refresh").hidden = !state.canRefresh;
  part("reopen").hidden = state.canRefresh;
  part("set-aside").hidden = !state.setAside;
  part("set-aside-text").textContent = state.setAside;
  part("warnings").replaceChildren(...state.warnings.map((text) => make("p", {}, text)));
  dispatchEvent(new Event("marks"));
}

/**
 * Ask what other tabs and programs have done.
 * @param {boolean} isUrgent Whether even a slow source is looked at now.
 */
export async function update(isUrgent = false) {
  const before = changeCount;
  const state = await api.ask("state", isUrgent ? { urgent: 1 } : {}).catch(report);
  if (state && before === changeCount) show(state);
}

export function watch() {
  setTimeout(() => update().finally(watch), POLL_MS);
}

/** Only its start waits its turn, so that marking goes on while it runs. */
async function saveMarks() {
  save.disabled = isSaving = true;
  tell("Saving…");
  await queue;
  await send("save").catch((error) => {
    tell("");
    fail(error);
  });
  isSaving = false;
  await update(true);
}

/** @type {(id: string, act: () => unknown) => void} The keys then work on, with no click. */
function onPress(id, act) {
  part(id).addEventListener("click", () => {
    act();
    input.focusWork();
  });
}

onPress("undo", undo);
onPress("clear", () => confirm("Take off all the marks?") && inTurn(() => send("clear")));
onPress("save", saveMarks);
onPress("refresh", () => inTurn(() => send("refresh")));
onPress("discard", () => inTurn(() => send("discard")));
onPress("load", () => file.click());
file.addEventListener("change", async () => {
  const content = await file.files?.[0]?.arrayBuffer();
  file.value = "";
  if (content) inTurn(() => send("load", content));
});
addEventListener("focus", () => api.opening && update(true));
input.listenForUndo(undo);
