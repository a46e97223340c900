// The audit's findings, above the grid, and the keys that review them.

import * as api from "./api.js";
import { find, make, part, report, spelled, Told } from "./dom.js";
import * as input from "./input.js";
import * as marks from "./marks.js";
import * as picker from "./picker.js";
import * as view from "./view.js";

/** @typedef {{split: string, row: number, label: string, file: string | null, picture: string}} Member */

/**
 * @typedef {object} Item One finding.
 * @property {number} size
 * @property {Member[]} members At first, only some of a large group.
 * @property {string} remark
 * @property {{label: number, title: string} | null} suggestion
 * @property {Member | null} nearest
 */

/**
 * @typedef {object} Page
 * @property {{key: string, title: string, count: number}[]} kinds
 * @property {string} key
 * @property {string} explanation
 * @property {string[]} summary
 * @property {string[]} notes
 * @property {Item[]} items
 */

const list = part("items");

/** What is listed. An answer that was asked for under another is late, and is dropped. */
let shown = { opening: "", kind: "", deep: "" };
/** @type {Item[]} */
let items = [];
let total = 0;
let [itemNumber, memberNumber] = [0, 0];
/** Keys act in turn, as one may have to wait for more findings. */
let queue = Promise.resolve();

export function show() {
  const { audit: kind, deep } = view.current();
  part("findings").hidden = !kind;
  part("audit").ariaPressed = `${Boolean(kind)}`;
  if (kind === shown.kind && deep === shown.deep && api.opening === shown.opening) return;
  const own = (shown = { opening: api.opening, kind, deep });
  [items, total, queue] = [[], 0, Promise.resolve()];
  list.replaceChildren();
  part("review-keys").hidden = part("more").hidden = true;
  if (kind) inTurn(() => loadFirst().catch((error) => own === shown && fail(error)));
}

/** @param {() => unknown} act */
function inTurn(act) {
  const own = shown;
  queue = queue.then(() => own === shown && act()).then(() => {}, report);
}

/** @param {unknown} error */
function fail(error) {
  if (error instanceof Told) return void (shown = { ...shown, opening: "" }); // to be asked again
  part("audit-running").hidden = true;
  view.go({ audit: "", deep: "" }, false);
  report(`The audit stopped: ${error instanceof Error ? error.message : error}`);
}

async function loadFirst() {
  const focused = document.activeElement;
  if (!(await loadMore()) || !items.length) return;
  select(0);
  const isFree = focused === document.activeElement || document.activeElement === document.body;
  if (isFree && !document.activeElement?.matches("input, select, dialog *")) list.focus({ preventScroll: true });
}

/** Whether the list is still the one that asked. */
async function loadMore() {
  const own = shown;
  const query = { kind: own.kind, deep: own.deep, first: items.length };
  let answer = await api.ask("audit", query);
  while (!answer.kinds && own === shown) {
    part("audit-running").hidden = false;
    part("deep").hidden = true;
    part("stage").textContent = answer.stage;
    find("progress", HTMLProgressElement).value = answer.progress;
    answer = await api.ask("audit", query);
  }
  if (own === shown) append(answer);
  return own === shown;
}

/** @param {Page} page */
function append(page) {
  shown.kind = page.key;
  view.note({ audit: page.key });
  total = page.kinds.find(({ key }) => key === page.key)?.count ?? 0;
  part("audit-running").hidden = true;
  part("kinds").replaceChildren(...page.kinds.map(kindButton));
  part("deep").hidden = Boolean(shown.deep);
  part("explanation").textContent = `${page.explanation}${total ? "." : ": none."}`;
  part("audit-summary").textContent = page.summary.join(" ");
  part("left-out").textContent = page.notes.join(" ");
  list.append(...page.items.map((item, n) => card(item, items.length + n)));
  items.push(...page.items);
  part("more").hidden = items.length >= total;
  part("review-keys").hidden = !total;
  for (const split of new Set(page.items.flatMap(({ members }) => members.map((own) => own.split)))) {
    picker.load(split).catch(report);
  }
  showMarks();
}

/** @param {Page["kinds"][number]} kind */
function kindButton({ key, title, count }) {
  const onclick = () => view.go({ audit: key });
  return make("button", { onclick, ariaPressed: `${key === shown.kind}` }, `${title} ${spelled(count)}`);
}

/** @type {(item: Item, number: number) => HTMLElement} */
function card(item, number) {
  const figures = item.members.map((member, n) => {
    const onclick = () => (number === itemNumber && n === memberNumber ? open(member) : select(number, n));
    return Object.assign(figure(member, "member"), { onclick, ondblclick: () => open(member) });
  });
  const { nearest } = item;
  if (nearest) {
    figures.push(Object.assign(figure(nearest, "nearest"), { onclick: () => open(nearest), ondblclick: () => {} }));
  }
  const made = make("li", {}, make("div", {}, ...figures));
  if (item.remark) made.append(make("p", {}, item.remark));
  if (item.members.length < item.size) {
    const onclick = () => inTurn(() => (select(number), list.focus(), openWhole()));
    made.append(make("button", { onclick, tabIndex: -1 }, `Show all ${spelled(item.size)}`));
  }
  return made;
}

/** @type {(member: Member, className: "member" | "nearest") => HTMLElement} */
function figure({ split, row, label, file, picture }, className) {
  const name = `${className === "nearest" ? "nearest: " : ""}${split} ${spelled(row)}`;
  const lines = [name, label, file ?? ""].filter(Boolean);
  const mark = make("span", { className: "mark" });
  Object.assign(mark.dataset, { split, row });
  const image = make("img", { src: picture, alt: "" });
  // A whole path would be cut off before the file's own name.
  const short = [name, label, file?.split("/").at(-1) ?? ""].filter(Boolean);
  const spans = short.map((line) => make("span", {}, line));
  return make("figure", { className, title: lines.join("\n") }, image, ...spans, mark);
}

function showMarks() {
  for (const note of list.querySelectorAll("span")) {
    const { split, row } = note.dataset;
    if (split === undefined) continue;
    const mark = marks.of({ split, row: Number(row) });
    note.textContent = marks.caption(mark);
    note.parentElement?.classList.toggle("dropped", mark?.action === "drop");
  }
}

/**
 * @param {number} number
 * @param {number} [member] By default the first of the last split, so that a leak stays in `test`.
 */
function select(number, member) {
  const { members, suggestion, size } = items[number];
  const usual = members.findIndex(({ split }) => split === members.at(-1)?.split);
  [itemNumber, memberNumber] = [number, Math.max(0, Math.min(member ?? usual, members.length - 1))];
  list.querySelectorAll("[aria-current]").forEach((old) => old.removeAttribute("aria-current"));
  const parts = [list.children[number], list.children[number].querySelectorAll("figure")[memberNumber]];
  for (const own of parts) {
    own.setAttribute("aria-current", "true");
    own.scrollIntoView({ block: "nearest" });
  }
  const { split, row } = members[memberNumber];
  const copies = `keep only ${split} ${spelled(row)}`;
  part("proposal").textContent = suggestion ? `relabel as ${suggestion.title}` : size > 1 ? copies : "drop it";
  part("finding").textContent = `${spelled(total - number - 1)} to go`;
}

/** @param {number} by */
async function step(by) {
  if (itemNumber + by >= items.length && items.length < total && !(await loadMore())) return;
  if (items[itemNumber + by]) select(itemNumber + by);
}

/** Whether the list is still the one that asked. */
async function openWhole() {
  const [own, number, item, chosen] = [shown, itemNumber, items[itemNumber], selected()];
  if (item.members.length >= item.size) return true;
  /** @type {Member[]} */
  const members = [];
  while (members.length < item.size) {
    members.push(...(await api.ask("members", { kind: own.kind, deep: own.deep, number, first: members.length })));
    if (own !== shown) return false;
  }
  item.members = members;
  list.children[number].replaceWith(card(item, number));
  select(number, members.findIndex(({ split, row }) => split === chosen.split && row === chosen.row));
  showMarks();
  return true;
}

const selected = () => items[itemNumber].members[memberNumber];

/** @type {(member: Member) => api.Place} */
const placeOf = ({ split, row }) => ({ opening: shown.opening, split, row });

/** @param {Member} member */
function open({ split, row }) {
  const elsewhere = split === view.current().split ? {} : { ...view.UNFILTERED, split, at: `${row}` };
  view.go({ ...elsewhere, row: `${row}` });
}

/** @param {marks.Decision[]} decisions */
async function decide(decisions) {
  if (decisions.length) marks.decide(decisions);
  await step(1);
}

/** @type {(member: Member) => marks.Decision[]} A copy that stays keeps its new label. */
function keeping(member) {
  const isRelabelled = items[itemNumber].size > 1 && marks.of(member)?.action === "relabel";
  return isRelabelled ? [] : [{ place: placeOf(member), action: "keep" }];
}

/** @type {(member: Member) => marks.Decision[]} */
const dropping = (member) => [{ place: placeOf(member), action: "drop" }];

async function accept() {
  if (!(await openWhole())) return;
  const [{ suggestion, members }, chosen] = [items[itemNumber], selected()];
  if (suggestion) await decide([{ place: placeOf(chosen), action: "relabel", label: suggestion.label }]);
  else if (members.length === 1) await decide(dropping(chosen));
  else await decide(members.flatMap((member) => (member === chosen ? keeping : dropping)(member)));
}

async function keep() {
  if (await openWhole()) await decide(items[itemNumber].members.flatMap(keeping));
}

/** In a larger group, others may have to go too. */
async function drop() {
  if (items[itemNumber].size <= 2) return decide(dropping(selected()));
  marks.decide(dropping(selected()));
  await moveWithin(1);
}

/** @param {number} by */
async function moveWithin(by) {
  const isAtEnd = memberNumber + by >= items[itemNumber].members.length;
  if (isAtEnd && !(await openWhole())) return;
  if (items[itemNumber].members[memberNumber + by]) select(itemNumber, memberNumber + by);
  else await step(by);
}

/** @param {string} typed */
function relabel(typed) {
  if (!items.length) return;
  const place = queue.then(() => placeOf(selected()));
  const isChosen = picker.relabel(selected().split, place, typed);
  inTurn(async () => (await isChosen) && items[itemNumber].size === 1 && step(1));
}

/** @param {() => unknown} act */
const command = (act) => () => inTurn(() => items.length && act());

/** @type {input.Commands} */
const commands = {
  n: command(() => step(1)),
  p: command(() => step(-1)),
  ArrowDown: command(() => step(1)),
  ArrowUp: command(() => step(-1)),
  ArrowRight: command(() => moveWithin(1)),
  ArrowLeft: command(() => moveWithin(-1)),
  a: command(accept),
  k: command(keep),
  d: command(drop),
  Delete: command(drop),
  w: command(openWhole),
  Enter: command(() => open(selected())),
  l: () => relabel(""),
  digit: relabel,
  u: command(marks.undo),
};
input.listen(part("findings"), commands);

for (const button of part("review-keys").querySelectorAll("button")) {
  button.addEventListener("click", () => {
    list.focus({ preventScroll: true });
    commands[button.value](button.value);
  });
}
part("audit").addEventListener("click", () => {
  view.go({ audit: shown.kind ? "" : "duplicates", matrix: "" });
  if (!shown.kind) input.focusWork();
});
part("deep").addEventListener("click", () => view.go({ audit: "doubtful", deep: "1" }));
part("more").addEventListener("click", () => inTurn(loadMore));
addEventListener("marks", showMarks);
