// The audit's findings, above the grid.

import { ask } from "./api.js";
import { find, make, part, report, spelled } from "./dom.js";
import * as view from "./view.js";

/** @typedef {{size: number, members: (import("./api.js").Row & {split: string})[]}} Group */

const TITLES = { duplicates: "Duplicates", leaks: "Leaks", conflicts: "Conflicts", blank: "Blank" };
const MEANINGS = {
  duplicates: "Images with equal pixels",
  leaks: "Equal images in more than one split",
  conflicts: "Equal images with different labels",
  blank: "Images of one colour",
};
const KINDS = /** @type {(keyof typeof TITLES)[]} */ (Object.keys(TITLES));

let shownKind = "";
let turn = 0;

export function show() {
  const kind = view.current().audit;
  part("findings").hidden = !kind;
  part("audit").ariaPressed = `${Boolean(kind)}`;
  if (kind === shownKind) return;
  shownKind = kind;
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
  const query = { kind: shownKind, first: part("groups").children.length };
  part("more").hidden = true;
  let page = await ask("audit", query);
  while (!page.counts && own === turn) {
    find("progress", HTMLProgressElement).value = page.progress;
    await new Promise((resolve) => setTimeout(resolve, 150));
    page = await ask("audit", query);
  }
  if (own !== turn) return;
  part("audit-running").hidden = true;
  if (!part("kinds").children.length) {
    part("kinds").append(...KINDS.map((kind) => kindButton(kind, page.counts[kind])));
  }
  KINDS.forEach((kind, n) => (part("kinds").children[n].ariaPressed = `${kind === shownKind}`));
  const meaning = new Map(Object.entries(MEANINGS)).get(shownKind);
  const verdict = page.counts[shownKind] ? meaning : `${meaning}: none`;
  part("missing").textContent = `${[verdict, ...page.missing].join(". ")}.`;
  part("groups").append(...page.groups.map(groupItem));
  part("more").hidden = part("groups").children.length >= page.counts[shownKind];
}

/** @type {(kind: keyof typeof TITLES, count: number) => HTMLElement} */
function kindButton(kind, count) {
  const onclick = () => view.go({ audit: kind });
  return make("button", { onclick }, `${TITLES[kind]} ${spelled(count)}`);
}

/** @param {Group} group */
function groupItem({ size, members }) {
  const buttons = members.map(({ split, row, picture, facts }) => {
    const unfiltered = { label: "", field: "", value: "", mistakes: "" };
    const onclick = () => view.go({ ...unfiltered, split, row: `${row}`, at: `${row}` });
    const label = facts.find(([name]) => name === "label")?.[1] ?? "";
    const lines = [`${split} ${spelled(row)}`, label].map((text) => make("span", {}, text));
    return make("button", { onclick }, make("img", { src: picture ?? "", alt: "" }), ...lines);
  });
  const rest = size > members.length ? [`and ${spelled(size - members.length)} more`] : [];
  return make("li", {}, ...buttons, ...rest);
}

part("audit").addEventListener("click", () => view.go({ audit: shownKind ? "" : KINDS[0] }));
part("more").addEventListener("click", () => load().catch(fail));
