// The audit's findings, above the grid.

import { ask } from "./api.js";
import { find, make, part, report, spelled } from "./dom.js";
import * as marks from "./marks.js";
import * as view from "./view.js";

/**
 * @typedef {object} Group
 * @property {number} size
 * @property {(import("./api.js").Row & {split: string})[]} members
 * @property {{value: string, title: string} | null} suggestion
 */

/** @type {Record<string, [string, string]>} Each kind's title and meaning. */
const KINDS = {
  duplicates: ["Duplicates", "Images with equal pixels"],
  leaks: ["Leaks", "Equal images in more than one split"],
  conflicts: ["Conflicts", "Equal images with different labels"],
  blank: ["Blank", "Images of one colour"],
  near_duplicates: ["Near copies", "The same picture, slightly changed"],
  near_leaks: ["Near leaks", "Near copies in more than one split"],
  doubtful: ["Doubtful", "Labels that a model disputes, the most doubtful first"],
  outliers: ["Outliers", "Images unlike any other, each beside its nearest"],
};

let [shownKind, shownDeep, turn] = ["", "", 0];

export function show() {
  const { audit: kind, deep } = view.current();
  part("findings").hidden = !kind;
  part("audit").ariaPressed = `${Boolean(kind)}`;
  if (kind === shownKind && deep === shownDeep) return;
  [shownKind, shownDeep] = [kind, deep];
  turn++;
  part("groups").replaceChildren();
  if (kind) load().catch(fail);
}

/** @param {unknown} error */
function fail(error) {
  view.go({ audit: "" }, false);
  report(`The audit stopped: ${error instanceof Error ? error.message : error}`);
}

async function load() {
  const own = ++turn;
  const query = { kind: shownKind, deep: shownDeep, first: part("groups").children.length };
  part("more").hidden = part("deep").hidden = true;
  let page = await ask("audit", query);
  while (!page.counts && own === turn) {
    part("audit-running").hidden = false;
    find("progress", HTMLProgressElement).value = page.progress;
    await new Promise((resolve) => setTimeout(resolve, 150));
    page = await ask("audit", query);
  }
  if (own !== turn) return;
  part("audit-running").hidden = true;
  const kinds = Object.keys(KINDS).filter((kind) => kind in page.counts);
  part("kinds").replaceChildren(...kinds.map((kind) => kindButton(kind, page.counts[kind])));
  part("deep").hidden = Boolean(shownDeep);
  const meaning = KINDS[shownKind][1];
  const verdict = page.counts[shownKind] ? meaning : `${meaning}: none`;
  part("missing").textContent = `${[verdict, ...page.notes].join(". ")}.`;
  part("groups").append(...page.groups.map(groupItem));
  part("more").hidden = part("groups").children.length >= page.counts[shownKind];
  showMarks();
}

function showMarks() {
  for (const note of part("groups").querySelectorAll("span")) {
    const { split, row } = note.dataset;
    if (split && row) note.textContent = marks.of(split, row) ?? "";
  }
}

/** @type {(kind: string, count: number) => HTMLElement} */
function kindButton(kind, count) {
  const onclick = () => view.go({ audit: kind });
  const ariaPressed = `${kind === shownKind}`;
  return make("button", { onclick, ariaPressed }, `${KINDS[kind][0]} ${spelled(count)}`);
}

/** @param {Group} group */
function groupItem({ size, members, suggestion }) {
  const buttons = members.map(({ split, row, picture, facts }) => {
    const onclick = () => view.go({ ...view.UNFILTERED, split, row: `${row}`, at: `${row}` });
    const label = facts.find(([name]) => name === "label")?.[1] ?? "";
    const lines = [`${split} ${spelled(row)}`, label].map((text) => make("span", {}, text));
    const mark = make("span", { className: "mark" });
    Object.assign(mark.dataset, { split, row });
    const image = make("img", { src: picture ?? "", alt: "" });
    const onkeydown = (/** @type {KeyboardEvent} */ event) => void marks.forKey(event.key)?.(split, row);
    return make("button", { onclick, onkeydown, title: label }, image, ...lines, mark);
  });
  if (suggestion) {
    const onclick = () => marks.set(members[0].split, members[0].row, suggestion.value);
    buttons.push(make("button", { onclick, className: "action" }, `Relabel as ${suggestion.title}`));
  }
  const rest = size > members.length ? [`and ${spelled(size - members.length)} more`] : [];
  return make("li", {}, ...buttons, ...rest);
}

part("audit").addEventListener("click", () => view.go({ audit: shownKind ? "" : "duplicates" }));
part("deep").addEventListener("click", () => view.go({ audit: "doubtful", deep: "1" }));
addEventListener("marks", showMarks);
part("more").addEventListener("click", () => load().catch(fail));
