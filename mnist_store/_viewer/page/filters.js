// The side panel: the split, the class histogram and the other filters.

import { ask } from "./api.js";
import { find, make, part, report, spelled } from "./dom.js";
import * as view from "./view.js";

const MOST_BARS = 4000;
const splitChoice = find("split", HTMLSelectElement);
const field = find("field", HTMLSelectElement);
const value = find("value", HTMLInputElement);
const mistakes = find("mistakes", HTMLInputElement);

/** @type {import("./api.js").Split | undefined} */
let shown;
let countedFor = "";

/** @param {Partial<view.View>} changes */
const refilter = (changes) => view.go({ ...changes, at: "0", row: "" });

/** @param {import("./api.js").Split[]} splits */
export function offer(splits) {
  splitChoice.append(...splits.map(({ name }) => new Option(name, name)));
}

/** @param {import("./api.js").Split} split */
export function show(split) {
  if (split !== shown) {
    shown = split;
    part("summary").textContent = split.summary;
    part("mistakes-choice").hidden = !split.hasPredictions;
    part("field-filter").hidden = !split.fields.length;
    field.replaceChildren(...split.fields.map((name) => new Option(name, name)));
    part("classes").replaceChildren();
  }
  drawClasses().catch(report);
  const now = view.current();
  splitChoice.value = split.name;
  mistakes.checked = Boolean(now.mistakes);
  value.value = now.value;
  if (now.field) field.value = now.field;
  markClass();
}

/** The bars count the rows that pass the other filters. */
async function drawClasses() {
  const query = { ...view.filter(), label: "" };
  if (JSON.stringify(query) === countedFor) return;
  const own = (countedFor = JSON.stringify(query));
  /** @type {{value: string, title: string, count: number}[]} */
  const classes = await ask("classes", query);
  if (own !== countedFor) return;
  const most = classes.reduce((highest, { count }) => Math.max(highest, count), 1);
  const bars = classes.slice(0, MOST_BARS).map(({ value, title, count }) => {
    const onclick = () => refilter({ label: view.current().label === value ? "" : value });
    const words = [title, spelled(count)].map((text) => make("span", {}, text));
    const bar = make("button", { value, title, onclick }, ...words);
    bar.style.setProperty("--share", `${(100 * count) / most}%`);
    return bar;
  });
  const rest = classes.length - bars.length;
  part("classes").replaceChildren(...bars, rest ? `and ${spelled(rest)} more` : "");
  markClass();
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
  refilter({ split: splitChoice.value, label: "", field: "", value: "", mistakes: "" });
});
mistakes.addEventListener("change", () => refilter({ mistakes: mistakes.checked ? "1" : "" }));
value.addEventListener("input", () => value.value || filterByField());
part("field-filter").addEventListener("change", filterByField);
part("field-filter").addEventListener("submit", (event) => {
  event.preventDefault();
  filterByField();
});
