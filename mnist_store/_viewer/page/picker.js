// Choosing a row's new class, by its number or its name.

import * as api from "./api.js";
import { find, make, part, report, spelled } from "./dom.js";
import * as marks from "./marks.js";

/** @typedef {[label: number, name: string]} Class */
/** @typedef {{classes: Class[], areOpen: boolean}} Choices Open ones take any new number. */

const MOST_LISTED = 100;
const dialog = find("picker", HTMLDialogElement);
const text = find("picker-text", HTMLInputElement);

/** @type {Map<string, Choices>} By opening and split. */
const known = new Map();
/** @type {{choices: Promise<Choices>, resolve: (label: number | undefined) => void} | undefined} */
let asking;
/** @type {Class[]} */
let listed = [];
let selected = -1;

/**
 * @param {string} split
 * @returns {Promise<Choices>}
 */
export async function load(split) {
  const key = `${api.opening} ${split}`;
  const choices = known.get(key) ?? (await api.ask("labels", { split }));
  known.set(key, choices);
  return choices;
}

/**
 * A digit is a whole answer only where no class's number or name could go on from it.
 * @type {(split: string, digit: string) => boolean}
 */
function isWholeAnswer(split, digit) {
  const classes = known.get(`${api.opening} ${split}`)?.classes ?? [];
  const isPlain = (/** @type {Class} */ [label, name]) =>
    label < 10 && (!/^\d/.test(name) || name.split(" ")[0] === `${label}`);
  return classes.every(isPlain) && classes.some(([label]) => `${label}` === digit);
}

/**
 * The picker opens before anything is awaited, so that it gets the keys that follow.
 * @param {string} split
 * @param {Promise<api.Place | undefined>} place
 * @param {string} typed
 * @returns {Promise<boolean>} Whether a class was chosen.
 */
export async function relabel(split, place, typed = "") {
  const label = isWholeAnswer(split, typed) ? Number(typed) : await pick(split, place, typed);
  const found = await place;
  if (label === undefined || !found) return false;
  marks.decide([{ place: found, action: "relabel", label }]);
  return true;
}

/** @type {(split: string, place: Promise<api.Place | undefined>, typed: string) => Promise<number | undefined>} */
function pick(split, place, typed) {
  return new Promise((resolve) => {
    asking = { choices: load(split), resolve };
    text.value = typed;
    part("picker-list").replaceChildren();
    place.then((found) => {
      if (found) part("picker-title").textContent = `Relabel ${split}, row ${spelled(found.row)}`;
    });
    dialog.showModal();
    text.setSelectionRange(typed.length, typed.length);
    list().catch((error) => (finish(undefined), report(error)));
  });
}

/** @param {number | undefined} label */
function finish(label) {
  asking?.resolve(label);
  asking = undefined;
  dialog.close();
}

/** @type {(choice: Class) => string} */
const titleOf = ([label, name]) => (name && name !== `${label}` ? `${label} ${name}` : `${label}`);

/**
 * The best come first. A number is never completed, so that 13 cannot become 130.
 * @type {(choices: Choices, typed: string) => {matches: Class[], isSure: boolean}}
 */
function search({ classes, areOpen }, typed) {
  const words = typed.toLowerCase();
  /** @type {((choice: Class) => boolean)[]} */
  const tests = [
    ([label]) => `${label}` === typed,
    ([, name]) => name === typed,
    ([, name]) => name.toLowerCase() === words,
    ([, name]) => name.toLowerCase().startsWith(words),
    (choice) => titleOf(choice).toLowerCase().includes(words),
  ];
  if (!typed) return { matches: classes, isSure: false };
  const matches = [...new Set(tests.flatMap((test) => classes.filter(test)))];
  const isExact = classes.some(tests[0]) || classes.some(tests[1]);
  if (isExact || !/^\d+$/.test(typed)) return { matches, isSure: matches.length > 0 };
  return { matches: areOpen ? [[Number(typed), "(a new class)"], ...matches] : matches, isSure: areOpen };
}

async function list() {
  const choices = await asking?.choices;
  if (!choices) return;
  const typed = text.value.trim();
  const { matches, isSure } = search(choices, typed);
  listed = matches.slice(0, MOST_LISTED);
  const options = listed.map((choice, n) =>
    make("li", { id: `choice-${n}`, role: "option", onclick: () => finish(choice[0]) }, titleOf(choice)),
  );
  part("picker-list").replaceChildren(...options);
  let note = "Enter chooses, and Escape cancels.";
  if (matches.length > listed.length) note = `Type to search all ${spelled(matches.length)}. ${note}`;
  if (typed && !isSure) note = `There is no class ${typed}.`;
  if (!choices.classes.length && !choices.areOpen) note = "Only rows with one class each can be relabelled.";
  part("picker-note").textContent = note;
  select(isSure ? 0 : -1);
}

/** @param {number} place */
function select(place) {
  selected = place;
  const options = [...part("picker-list").children];
  options.forEach((option, n) => (option.ariaSelected = `${n === place}`));
  options[place]?.scrollIntoView({ block: "nearest" });
  text.setAttribute("aria-activedescendant", options[place]?.id ?? "");
}

text.addEventListener("input", list);
text.addEventListener("keydown", async (event) => {
  if (event.isComposing || !["ArrowDown", "ArrowUp", "Enter"].includes(event.key)) return;
  event.preventDefault();
  await asking?.choices;
  if (event.key === "ArrowDown") select(Math.min(selected + 1, listed.length - 1));
  else if (event.key === "ArrowUp") select(Math.max(selected - 1, 0));
  else if (listed[selected]) finish(listed[selected][0]);
});
dialog.addEventListener("cancel", () => finish(undefined));
part("picker-cancel").addEventListener("click", () => finish(undefined));
