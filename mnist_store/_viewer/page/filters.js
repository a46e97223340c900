// The side panel: the split, the class histogram and the other filters.

import { ask, opening } from "./api.js";
import { find, make, part, report, spelled } from "./dom.js";
import * as input from "./input.js";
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
let classes = [];
/** @type {Map<string, HTMLButtonElement>} Kept, so that a click is not lost while they change. */
const bars = new Map();
/** @type {import("./api.js").Split | undefined} */
let shown;
let countedFor = "";
/** The class whose bar was last brought into sight. */
let revealed = "";

/** @param {Partial<view.View>} changes */
const refilter = (changes) => view.go({ ...changes, at: "0", row: "" });

/** @param {import("./api.js").Split[]} splits */
export function offer(splits) {
  splitChoice.replaceChildren(...splits.map(({ name, title }) => new Option(title, name)));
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
    explainPredictions(split);
    [classes, revealed, search.value] = [[], "", ""];
    bars.clear();
    part("classes").replaceChildren();
  }
  countClasses();
  const now = view.current();
  splitChoice.value = split.name;
  mistakes.checked = Boolean(now.mistakes);
  sort.value = now.sort;
  value.value = now.value;
  part("predicted").hidden = !now.predicted;
  if (now.field) field.value = now.field;
  const chosen = classes.find((own) => own.value === now.label);
  if (chosen && !bars.get(chosen.value)?.isConnected) {
    search.value = "";
    drawClasses();
  }
  markClass();
}

/** @param {import("./api.js").Split} split */
async function explainPredictions(split) {
  part("reading").textContent = "";
  if (!split.hasPredictions) return;
  const text = await ask("reading", { split: split.name }).then(
    (reading) => `“prediction” is read as ${reading}.`,
    (error) => `“prediction” cannot be read: ${error.message}`,
  );
  if (split === shown) part("reading").textContent = text;
}

/** The bars count the rows that pass the other filters. */
async function countClasses() {
  const query = { ...view.filter(), opening, label: "", sort: "" };
  if (JSON.stringify(query) === countedFor) return;
  const own = (countedFor = JSON.stringify(query));
  const found = await ask("classes", query).catch((error) => (report(error), null));
  if (own !== countedFor) return;
  if (!found) countedFor = "";
  classes = found ?? [];
  search.hidden = classes.length <= FEW_CLASSES;
  drawClasses();
}

function drawClasses() {
  const most = classes.reduce((highest, { count }) => Math.max(highest, count), 1);
  const words = search.hidden ? "" : search.value.trim().toLowerCase();
  const matching = classes.filter(({ title }) => title.toLowerCase().includes(words));
  const { label } = view.current();
  const listed = matching.filter(({ value }, n) => n < MOST_BARS || value === label);
  const wanted = listed.map(({ value, title, count }) => {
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
  const { label, predicted } = view.current();
  const listed = [...part("classes").querySelectorAll("button")];
  const tabStop = listed.find((bar) => bar.value === label) ?? listed[0];
  for (const bar of listed) {
    bar.ariaPressed = `${bar.value === label}`;
    bar.tabIndex = bar === tabStop ? 0 : -1;
  }
  const title = classes.find((own) => Number(own.value) === Number(predicted))?.title ?? predicted;
  part("predicted").textContent = `Predicted as ${title} ✕`;
  if (label === revealed || (label && !bars.get(label)?.isConnected)) return;
  revealed = label;
  bars.get(label)?.scrollIntoView({ block: "nearest" });
}

function filterByField() {
  const wanted = { field: value.value ? field.value : "", value: value.value };
  const now = view.current();
  if (wanted.field !== now.field || wanted.value !== now.value) refilter(wanted);
}

input.listen(part("classes"), {
  ArrowUp: () => input.moveFocus([...part("classes").children], -1),
  ArrowDown: () => input.moveFocus([...part("classes").children], 1),
});
splitChoice.addEventListener("change", () => {
  refilter({ split: splitChoice.value, ...view.UNFILTERED });
});
sort.addEventListener("change", () => refilter({ sort: sort.value }));
search.addEventListener("input", drawClasses);
value.addEventListener("focus", offerValues);
mistakes.addEventListener("change", () => refilter({ mistakes: mistakes.checked ? "1" : "" }));
value.addEventListener("input", () => value.value || filterByField());
value.addEventListener("change", filterByField);
field.addEventListener("change", () => {
  value.value = "";
  part("choices").replaceChildren();
  filterByField();
});
part("predicted").addEventListener("click", () => refilter({ predicted: "" }));
part("field-filter").addEventListener("submit", (event) => {
  event.preventDefault();
  filterByField();
});
