// One image, large, with what is known of it.

import * as api from "./api.js";
import { find, make, part, report, spelled } from "./dom.js";
import * as grid from "./grid.js";
import * as input from "./input.js";
import * as marking from "./marking.js";
import * as marks from "./marks.js";
import * as view from "./view.js";

const HINT = "Point at a pixel, or hold Shift and use the arrow keys.";
const dialog = find("detail", HTMLDialogElement);
const large = find("large", HTMLImageElement);

/** @type {import("./sheets.js").Sheets | undefined} */
let sheets;
/** @type {api.Place | undefined} The row whose picture is on the screen. */
let shown;
/** @type {{y: number, x: number} | undefined} The pixel whose value was last asked for. */
let pixel;
let loading = Promise.resolve();
/** Keys act in turn, so that each of several quick presses counts. */
let stepping = Promise.resolve();

/** @param {import("./sheets.js").Sheets} newSheets */
export function show(newSheets) {
  sheets = newSheets;
  loading = load(newSheets.split);
  return loading;
}

/** @param {api.Split} split */
async function load(split) {
  const { row } = view.current();
  if (!row) return dialog.close();
  const place = { opening: api.opening, split: split.name, row: Number(row) };
  /** @type {Partial<api.Row>} */
  const found = await api.ask("row", { split: split.name, row }).catch((error) => ({
    facts: [["problem", error.message]],
  }));
  if (view.current().row !== row || sheets?.split !== split) return;

  [shown, pixel] = [found.row === undefined ? undefined : place, undefined];
  Object.assign(large, { src: found.picture ?? "data:,", hidden: !found.picture, alt: `Row ${row}` });
  fit();
  part("detail-title").textContent = `${split.title}, row ${shown ? spelled(shown.row) : row}`;
  part("pixel").textContent = found.picture ? HINT : "";
  const facts = (found.facts ?? []).map(([name, text]) => [make("dt", {}, name), make("dd", {}, text)]);
  part("facts").replaceChildren(...facts.flat());
  part("marking").hidden = !shown;
  showMark();
  if (dialog.open) return;
  dialog.showModal();
  await pointInGrid();
}

/** So that the keys go on from this row when the picture is closed. */
async function pointInGrid() {
  const [own, place] = [sheets, shown];
  if (!own?.count || !place) return;
  const position = await own.positionOf(place.row);
  if ((await own.rowAt(position)) === place.row && own === sheets && dialog.open) grid.point(position);
}

function close() {
  dialog.close();
  view.go({ row: "", at: `${grid.top()}` });
  if (document.activeElement?.matches("body, dialog, dialog *")) input.focusWork();
}

function fit() {
  if (!sheets) return;
  const [height, width] = sheets.split.shape;
  const most = Math.min(Math.min(446, innerWidth - 76) / width, (0.55 * innerHeight) / height);
  const scale = most < 1 ? most : Math.floor(most);
  Object.assign(large, { width: width * scale, height: height * scale });
}

function showMark() {
  const mark = shown && marks.of(shown);
  part("drop").ariaPressed = `${mark?.action === "drop"}`;
  part("keep").ariaPressed = `${mark?.action === "keep"}`;
  part("relabel").ariaPressed = `${mark?.action === "relabel"}`;
  part("detail-mark").textContent = marks.caption(mark);
}

/** @param {number} by */
function step(by) {
  stepping = stepping.then(() => stepNow(by)).catch(report);
}

/** @param {number} by */
async function stepNow(by) {
  const from = view.current().row;
  if (!sheets || !from) return;
  const position = (await sheets.positionOf(Number(from))) + by;
  if (position < 0 || position >= sheets.count) return;
  const row = await sheets.rowAt(position);
  if (row === undefined || view.current().row !== from) return;
  grid.point(position);
  view.go({ row: `${row}`, at: `${grid.top()}` }, false);
  await loading;
}

/** @type {(y: number, x: number) => Promise<void>} */
async function probe(y, x) {
  if (!sheets || !shown) return;
  const [height, width] = sheets.split.shape;
  const own = { y: Math.max(0, Math.min(y, height - 1)), x: Math.max(0, Math.min(x, width - 1)) };
  if (own.y === pixel?.y && own.x === pixel?.x) return;
  pixel = own;
  const value = await api.ask("pixel", { ...shown, ...own });
  if (own === pixel) part("pixel").textContent = `y ${own.y}, x ${own.x}: ${value}`;
}

/** @type {(down: number, across: number) => () => unknown} */
const movePixel = (down, across) => () => probe((pixel?.y ?? 0) + down, (pixel?.x ?? 0) + across);

const markingCommands = marking.commands(() => stepping.then(() => shown));
input.listen(dialog, {
  ...markingCommands,
  ArrowLeft: () => step(-1),
  ArrowUp: () => step(-1),
  p: () => step(-1),
  ArrowRight: () => step(1),
  ArrowDown: () => step(1),
  n: () => step(1),
  "Shift+ArrowLeft": movePixel(0, -1),
  "Shift+ArrowRight": movePixel(0, 1),
  "Shift+ArrowUp": movePixel(-1, 0),
  "Shift+ArrowDown": movePixel(1, 0),
});
for (const button of part("marking").querySelectorAll("button")) {
  button.addEventListener("click", () => markingCommands[button.value](button.value));
}

large.addEventListener("pointermove", (event) => {
  const [height, width] = sheets?.split.shape ?? [0, 0];
  const y = Math.floor((event.offsetY / large.height) * height);
  probe(y, Math.floor((event.offsetX / large.width) * width));
});
dialog.addEventListener("click", (event) => {
  const { left, right, top, bottom } = dialog.getBoundingClientRect();
  const isInside = left <= event.x && event.x <= right && top <= event.y && event.y <= bottom;
  if (event.target === dialog && !isInside) close();
});
dialog.addEventListener("cancel", close);
addEventListener("marks", showMark);
addEventListener("resize", fit);
part("previous").addEventListener("click", () => step(-1));
part("next").addEventListener("click", () => step(1));
part("close").addEventListener("click", close);
