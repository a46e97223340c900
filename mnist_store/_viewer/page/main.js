// Draws whatever the address says, each time that it changes.

import { ask } from "./api.js";
import * as detail from "./detail.js";
import { find, part, report, spelled } from "./dom.js";
import * as filters from "./filters.js";
import * as findings from "./findings.js";
import * as grid from "./grid.js";
import * as marks from "./marks.js";
import { Sheets } from "./sheets.js";
import * as view from "./view.js";

const zoom = find("zoom", HTMLInputElement);
const jumpRow = find("jump-row", HTMLInputElement);

/** @type {import("./api.js").Split[]} */
let splits = [];
/** @type {Sheets | undefined} */
let sheets;
let [turn, matches, hasFailed] = [0, 0, false];

async function render() {
  const own = ++turn;
  const split = splits.find(({ name }) => name === view.current().split) ?? splits[0];
  view.note({ split: split.name });
  const now = view.current();
  zoom.value = now.zoom;
  filters.show(split);
  findings.show();
  const filter = view.filter();
  if (!sheets || hasFailed || JSON.stringify(filter) !== JSON.stringify(sheets.filter)) {
    report(null);
    part("grid").ariaBusy = "true";
    part("count").textContent = "Reading…";
    const count = await ask("count", filter).catch((error) => (own === turn && report(error), null));
    if (own !== turn) return;
    hasFailed = count === null;
    matches = count ?? 0;
    sheets = new Sheets(split, filter, split.arePictures ? matches : 0, grid.redraw);
  }
  describe(split, matches);
  grid.show(sheets, zoom.valueAsNumber, Math.max(0, Number(now.at) || 0));
  await detail.show(sheets);
}

/** @type {(split: import("./api.js").Split, count: number) => void} */
function describe(split, count) {
  const all = `${spelled(split.rows)} ${split.rows === 1 ? "row" : "rows"}`;
  part("count").textContent = count === split.rows ? all : `${spelled(count)} of ${all}`;
  if (hasFailed) part("count").textContent = "Not read";
  part("notice").hidden = hasFailed || (split.arePictures && count > 0);
  part("notice").textContent = split.arePictures
    ? `No row ${split.rows ? "matches" : "is in this split"}.`
    : "These rows are not pictures, so there is nothing to draw. If they are flat images, " +
      "open them with their shape, as in --shape 32x32x3.";
}

async function jump() {
  const digits = jumpRow.value.replace(/[,\s]/g, "");
  if (!sheets || !digits) return;
  const last = sheets.split.rows - 1;
  if (!/^\d+$/.test(digits) || Number(digits) > last) {
    return report(`A row is a number from 0 to ${spelled(last)}.`);
  }
  const position = await sheets.positionOf(Number(digits));
  const isMatch = position < sheets.count && (await sheets.rowAt(position)) === Number(digits);
  view.go({ at: `${position}` });
  report(isMatch ? null : `Row ${digits} does not match the filter. This is where it would be.`);
  part("grid").focus();
  grid.point(position);
}

async function start() {
  const source = await ask("source");
  splits = source.splits;
  document.title = part("title").textContent = source.title;
  filters.offer(splits);
  addEventListener("popstate", render);
  await marks.watch();
  await render();
  if (!view.current().row && window === window.top) part("grid").focus();
}

zoom.addEventListener("input", () => view.go({ zoom: zoom.value, at: `${grid.top()}` }, false));
part("jump").addEventListener("submit", (event) => {
  event.preventDefault();
  jump();
});
addEventListener("unhandledrejection", (event) => report(event.reason));
start();
