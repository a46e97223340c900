// Draws whatever the address says, each time that it changes.

import * as api from "./api.js";
import * as confusion from "./confusion.js";
import * as detail from "./detail.js";
import { find, part, report, spelled } from "./dom.js";
import * as filters from "./filters.js";
import * as findings from "./findings.js";
import * as grid from "./grid.js";
import * as input from "./input.js";
import * as marks from "./marks.js";
import * as picker from "./picker.js";
import { Sheets } from "./sheets.js";
import * as view from "./view.js";

const zoom = find("zoom", HTMLInputElement);
const jumpRow = find("jump-row", HTMLInputElement);

/** @type {api.Split[]} */
let splits = [];
/** @type {Sheets | undefined} */
let sheets;
let [turn, matches, hasFailed] = [0, 0, false];
let reopening = Promise.resolve();

async function render() {
  const own = ++turn;
  const split = splits.find(({ name }) => name === view.current().split) ?? splits[0];
  const leftOut = view.fitTo(split);
  const now = view.current();
  zoom.value = now.zoom;
  filters.show(split);
  findings.show();
  confusion.show(split);
  const filter = view.filter();
  if (sheets?.split !== split || hasFailed || JSON.stringify(filter) !== JSON.stringify(sheets.filter)) {
    report(leftOut);
    picker.load(split.name).catch(report);
    part("grid").ariaBusy = "true";
    part("count").textContent = "Reading…";
    const count = await api.ask("count", filter).catch((error) => (own === turn && report(error), null));
    if (own !== turn) return;
    hasFailed = count === null;
    matches = count ?? 0;
    sheets = new Sheets(split, filter, split.arePictures ? matches : 0, grid.redraw);
  } else if (leftOut) report(leftOut);
  describe(split, matches);
  grid.show(sheets, zoom.valueAsNumber, Math.max(0, Number(now.at) || 0));
  await detail.show(sheets);
}

/** @type {(split: api.Split, count: number) => void} */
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

/** Show the data as the server now has it. After a save, the same image stays selected. */
async function open() {
  /** @type {api.Source} */
  const source = await api.ask("source");
  if (source.opening === api.opening) return;
  const [large, selected] = [view.current().row, await grid.selected()];
  const { split } = view.current();
  /** @type {(row: number | string) => Promise<number | null>} */
  const renumbered = (row) => api.ask("renumbered", { since: api.opening, split, row }).catch(() => null);
  if (large && api.opening) view.note({ row: `${(await renumbered(large)) ?? ""}` });
  const row = selected ? await renumbered(selected.row) : null;

  api.turnTo(source.opening);
  splits = source.splits;
  document.title = part("title").textContent = source.title;
  part("version").textContent = source.version ? `version ${source.version}` : "";
  part("with-model").textContent = source.model ? ` with ${source.model}` : "";
  filters.offer(splits);
  await Promise.all([marks.update(), render()]);
  if (sheets && row !== null) grid.point(await sheets.positionOf(row));
}

function reopen() {
  reopening = reopening.then(open).catch(report);
  return reopening;
}

async function start() {
  addEventListener("popstate", () => splits.length && render());
  addEventListener("reopened", reopen);
  addEventListener("reconnected", () => {
    sheets?.retryAll();
    if (splits.length) render();
  });
  marks.watch();
  await reopen();
  // The findings take the focus when they come.
  const isFree = document.activeElement === document.body && !view.current().audit;
  if (isFree && window === window.top) input.focusWork();
}

zoom.addEventListener("input", () => view.go({ zoom: zoom.value, at: `${grid.top()}` }, false));
zoom.addEventListener("pointerup", () => setTimeout(input.focusWork));
part("jump").addEventListener("submit", (event) => {
  event.preventDefault();
  jump();
});
addEventListener("unhandledrejection", (event) => report(event.reason));
start();
