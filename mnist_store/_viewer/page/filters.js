// The side panel: the split, the class histogram and the other filters.

import { ask } from "./api.js";
import { find, make, part, report, spelled } from "./dom.js";
import * as view from "./view.js";

const MOST_BARS = 4000;
const FEW_CLASSES = 20;
const splitChoice = find("split", HTMLSelectElement);
const field = find("field", HTMLSelectElement);
const value = find("value", HTMLInputElement);
const mistakes = find("mistakes", HTMLInputElement);
const sort = find("sort", HTMLSelectElement);
const search = find("class-search", HTMLInputElement);

/** @type {{value: string, title: string, count: number}[]} Those of the split that is shown. */
export let classes = [];
/** @type {Map<string, HTMLButtonElement>} Kept, so that a click is not lost while they change. */
const bars = new Map();
/** @type {import("./api.js").Split | undefined} */
let shown;
let countedFor = "";

/** @param {Partial<view.View>} changes */
const refilter = (changes) => view.go({ ...changes, at: "0", row: "" });

/** @param {import("./api.js").Split[]} splits */
export function offer(splits) {
  splitChoice.append(...splits.map(({ name, title }) => new Option(title, name)));
}

/** @param {import("./api.js").Split} split */
export function show(split) {
  if (split !== shown) {
    shown = split;
    part("summary").textContent = split.summary;
    part("mistakes-choice").hidden = !split.hasPredictions;
    part("field-filter").hidden = part("sort-choice").hidden = !split.fields.length;
    field.replaceChildren(...split.fields.map(([name, title]) => new Option(title, name)));
    const orders = split.fields.flatMap(([name, title]) => [
      new Option(`${title}, highest first`, `-${name}`),
      new Option(`${title}, lowest first`, `+${name}`),
    ]);
    sort.replaceChildren(new Option("by row", ""), ...orders);
    bars.clear();
    part("classes").replaceChildren();
  }
  countClasses();
  const now = view.current();
  splitChoice.value = split.name;
  mistakes.checked = Boolean(now.mistakes);
  sort.value = now.sort;
  if (document.activeElement !== value) value.value = now.value;
  if (now.field) field.value = now.field;
  markClass();
}

/** The bars count the rows that pass the other filters. */
async function countClasses() {
  const query = { ...view.filter(), label: "", sort: "" };
  if (JSON.stringify(query) === countedFor) return;
  const own = (countedFor = JSON.stringify(query));
  const found = await ask("classes", query).catch((error) => (report(error), null));
  if (own !== countedFor) return;
  if (!found) countedFor = "";
  classes = found ?? [];
  search.hidden = classes.length <= FEW_CLASSES;
  drawClasses();
  dispatchEvent(new Event("marks"));
}

function drawClasses() {
  const most = classes.reduce((highest, { count }) => Math.max(highest, count), 1);
  const words = search.hidden ? "" : search.value.trim().toLowerCase();
  const matching = classes.filter(({ title }) => title.toLowerCase().includes(words));
  const wanted = matching.slice(0, MOST_BARS).map(({ value, title, count }) => {
    const onclick = () => refilter({ label: view.current().label === value ? "" : value });
    const texts = [make("span", {}, title), make("span")];
    const bar = bars.get(value) ?? make("button", { value, title, onclick }, ...texts);
    bar.children[1].textContent = spelled(count);
    bar.style.setProperty("--share", `${(100 * count) / most}%`);
    bars.set(value, bar);
    return bar;
  });
  const [rest, present] = [matching.length - wanted.length, part("classes").children];
  if (wanted.length !== present.length || wanted.some((bar, n) => bar !== present[n])) {
    part("classes").replaceChildren(...wanted, rest ? `and ${spelled(rest)} more` : "");
  }
  markClass();
}

async function offerValues() {
  /** @type {string[]} */
  const choices = await ask("choices", { split: view.current().split, field: field.value });
  part("choices").replaceChildren(...choices.map((choice) => new Option(choice)));
}

function markClass() {
  const { label } = view.current();
  for (const bar of part("classes").querySelectorAll("button")) {
    bar.ariaPressed = `${bar.value === label}`;
  }
}

function filterByField() {
  const wanted = { field: value.value ? field.value : "", value: value.value };
  const now = view.current();
  if (wanted.field !== now.field || wanted.value !== now.value) refilter(wanted);
}

splitChoice.addEventListener("change", () => {
  refilter({ split: splitChoice.value, ...view.UNFILTERED });
});
sort.addEventListener("change", () => refilter({ sort: sort.value }));
search.addEventListener("input", drawClasses);
value.addEventListener("focus", offerValues);
mistakes.addEventListener("change", () => refilter({ mistakes: mistakes.checked ? "1" : "" }));
value.addEventListener("input", () => value.value || filterByField());
part("field-filter").addEventListener("change", filterByField);
part("field-filter").addEventListener("submit", (event) => {
  event.preventDefault();
  filterByField();
});
