// The scrolling grid: one canvas as large as the window, drawn again at each move.
// Lengths are in the screen's own pixels, so that an image's pixels stay whole and sharp.

import { find, part, spelled } from "./dom.js";
import * as input from "./input.js";
import * as marking from "./marking.js";
import * as marks from "./marks.js";
import * as view from "./view.js";

// Browsers cap an element's height, Firefox at 17.9 million. Past this the scroll bar is scaled.
const MOST_HEIGHT = 4_000_000;
const USUAL_SIDE = 32;
// About half the length of the shortest thumb, with an arrow button, in CSS pixels.
const THUMB_REACH = 25;

const scroller = part("grid");
const canvas = find("canvas", HTMLCanvasElement);
const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));

/** @type {import("./sheets.js").Sheets | undefined} */
let sheets;
let layout = { width: 1, height: 1, stepX: 1, stepY: 1, columns: 1, margin: 0, caption: 0, end: 0 };
let zoom = 2;
let ratio = devicePixelRatio;
let offset = 0;
/** The position that stays at the top when the layout changes. Only scrolling moves it. */
let anchor = 0;
let cursor = 0;
let expectedTop = 0;
let isTrackPressed = false;
let frame = 0;
let noting = 0;

/**
 * @param {import("./sheets.js").Sheets} shown
 * @param {number} newZoom
 * @param {number} at The position to put at the top.
 */
export function show(shown, newZoom, at) {
  const isInPlace = shown === sheets && at === top();
  const isZoomed = newZoom !== zoom;
  if (shown !== sheets) cursor = Math.max(0, Math.min(at, shown.count - 1));
  [sheets, zoom] = [shown, newZoom];
  if (!isInPlace) arrange(at);
  else if (isZoomed) refit();
}

/** Lay out anew, and keep the selected image in sight if it was. */
function refit() {
  const wasInSight = isCursorInSight();
  arrange(anchor);
  if (wasInSight) point(cursor);
}

/** The position of an image in the first line in sight. */
export const top = () => anchor;
const firstInSight = () => Math.floor(offset / layout.stepY) * layout.columns;

export function redraw() {
  frame ||= requestAnimationFrame(draw);
}

/**
 * Put the cursor on an image, and bring that into sight.
 * @param {number} position
 */
export function point(position) {
  cursor = Math.max(0, Math.min(position, (sheets?.count ?? 0) - 1));
  const y = Math.floor(cursor / layout.columns) * layout.stepY;
  moveTo(Math.min(y, Math.max(offset, y + layout.stepY + layout.margin - canvas.height)));
}

/** @param {number} at */
function arrange(at) {
  if (!sheets) return;
  ratio = devicePixelRatio;
  const longest = Math.max(...sheets.split.tile);
  const usual = longest > USUAL_SIDE ? USUAL_SIDE / longest : Math.floor(USUAL_SIDE / longest);
  const exact = zoom * usual * ratio;
  const scale = exact < 1 ? exact : Math.round(exact);
  const [height, width] = sheets.split.tile.map((side) => Math.ceil(side * scale));
  const gap = Math.round((zoom > 1 ? 6 : 2) * ratio);
  const caption = zoom > 1 ? Math.round(15 * ratio) : 0;
  const margin = Math.round(12 * ratio);
  canvas.width = Math.round(scroller.clientWidth * ratio);
  canvas.height = Math.round(scroller.clientHeight * ratio);
  canvas.style.width = `${scroller.clientWidth}px`;
  canvas.style.height = `${scroller.clientHeight}px`;
  context.font = font();
  const widestNumber = context.measureText(`#${"0".repeat(`${sheets.split.rows - 1}`.length)}`).width;
  const captionWidth = caption && Math.max(2 * caption, Math.ceil(widestNumber));
  const [stepX, stepY] = [Math.max(width, captionWidth) + gap, height + 2 * caption + gap];
  const columns = Math.max(1, Math.floor((canvas.width - 2 * margin + gap) / stepX));
  const whole = Math.ceil(sheets.count / columns) * stepY + 2 * margin;
  const end = Math.max(0, whole - canvas.height);
  layout = { width, height, stepX, stepY, columns, margin, caption, end };
  part("spacer").style.height = `${Math.min(MOST_HEIGHT, end / ratio) + scroller.clientHeight}px`;
  moveTo(Math.floor(at / columns) * stepY);
  anchor = Math.min(at, Math.max(0, sheets.count - 1));
}

const font = () => `${11 * devicePixelRatio}px system-ui, sans-serif`;

const scrollRange = () => Math.max(1, scroller.scrollHeight - scroller.clientHeight);

const isScaled = () => layout.end > MOST_HEIGHT * ratio;

/** Near either end a scaled bar moves one for one, so that every row can be reached. */
function placeScrollBar() {
  const spare = (/** @type {number} */ length) => Math.min(length / ratio, 8 * canvas.height);
  const share = (offset / (layout.end || 1)) * scrollRange();
  const [least, most] = [spare(offset), scrollRange() - spare(layout.end - offset)];
  scroller.scrollTop = isScaled() ? Math.max(least, Math.min(share, most)) : share;
  expectedTop = scroller.scrollTop;
}

/** @param {number} wanted */
function moveTo(wanted, isFromScrollBar = false) {
  offset = Math.round(Math.max(0, Math.min(wanted, layout.end)));
  if (!isFromScrollBar) placeScrollBar();
  if (anchor < firstInSight() || anchor >= firstInSight() + layout.columns) anchor = firstInSight();
  expectedTop = scroller.scrollTop;
  clearTimeout(noting);
  noting = setTimeout(() => view.note({ at: `${top()}` }), 150);
  redraw();
}

function draw() {
  frame = 0;
  context.clearRect(0, 0, canvas.width, canvas.height);
  if (!sheets) return;
  const { columns, stepX, stepY, margin } = layout;
  const style = getComputedStyle(canvas);
  const names = ["--quiet", "--wrong", "--line", "--accent"];
  const [quiet, wrong, line, accent] = names.map((name) => style.getPropertyValue(name));
  context.font = font();
  context.imageSmoothingEnabled = layout.width < sheets.split.tile[1];
  context.imageSmoothingQuality = "high";

  if (ratio !== devicePixelRatio) return refit();
  const first = Math.max(0, firstInSight() - columns);
  const stop = Math.min(sheets.count, Math.ceil((offset + canvas.height) / stepY) * columns);
  let isComplete = true;
  for (let position = first; position < stop; position++) {
    const x = margin + (position % columns) * stepX;
    const y = margin + Math.floor(position / columns) * stepY - offset;
    const sheet = sheets.peek(position);
    const place = position % sheets.split.sheetRows;
    const caption = sheet ? sheet.captions[place] : sheet;
    isComplete &&= sheet !== undefined;
    if (sheet && caption !== null) {
      const [height, width] = sheets.split.tile;
      const drawn = /** @type {const} */ ([x, y, layout.width, layout.height]);
      context.drawImage(sheet.image, 0, place * height, width, height, ...drawn);
    } else {
      context.fillStyle = line;
      context.fillRect(x, y, layout.width, layout.height);
    }
    const isWrong = caption === null || sheet?.mistakes[place];
    if (isWrong) outline(x, y, wrong, 1);
    const mark = sheet ? marks.of({ split: sheets.split.name, row: sheet.rows[place] }) : undefined;
    if (mark && mark.action !== "keep") {
      Object.assign(context, { fillStyle: mark.action === "drop" ? wrong : accent, globalAlpha: 0.4 });
      context.fillRect(x, y, layout.width, layout.height);
      context.globalAlpha = 1;
    }
    if (position === cursor) outline(x, y, document.activeElement === scroller ? accent : quiet, 3);
    if (mark) write(marks.caption(mark), x, y, accent);
    else if (caption !== undefined) write(caption ?? "unread", x, y, isWrong ? wrong : quiet);
    if (sheet) write(`#${sheet.rows[place]}`, x, y + 0.85 * layout.caption, quiet);
  }
  const noun = sheets.count === sheets.split.rows && !sheets.filter.sort ? "rows" : "matches";
  const range = `${noun} ${spelled(firstInSight())} to ${spelled(stop - 1)} in sight`;
  part("range").textContent = stop ? range : "";
  if (stop < sheets.count) sheets.peek(Math.min(sheets.count - 1, 2 * stop - first));
  scroller.ariaBusy = `${!isComplete}`;
  Object.assign(canvas.dataset, { ...layout, offset });
  describeCursor();
}

/** @type {(x: number, y: number, colour: string, weight: number) => void} */
function outline(x, y, colour, weight) {
  const width = Math.round(weight * devicePixelRatio);
  Object.assign(context, { strokeStyle: colour, lineWidth: width });
  context.strokeRect(x - width / 2, y - width / 2, layout.width + width, layout.height + width);
}

/** @type {(text: string, x: number, y: number, colour: string) => void} */
function write(text, x, y, colour) {
  if (!layout.caption) return;
  const room = layout.stepX - 4 * devicePixelRatio;
  let letters = [...text].slice(0, 60);
  while (letters.length > 2 && context.measureText(letters.join("")).width > room) {
    letters = [...letters.slice(0, -2), "…"];
  }
  context.fillStyle = colour;
  context.fillText(letters.join(""), x, y + layout.height + 0.85 * layout.caption);
}

function describeCursor() {
  const sheet = sheets?.count && sheets.peek(cursor);
  const place = cursor % (sheets?.split.sheetRows ?? 1);
  const words = sheet ? [`row ${spelled(sheet.rows[place])}`, sheet.captions[place]] : [];
  const text = words.filter(Boolean).join(": ");
  if (part("cursor").textContent !== text) part("cursor").textContent = text;
}

/** @returns {Promise<import("./api.js").Place | undefined>} */
export async function selected() {
  const own = sheets;
  const row = own?.count ? await own.rowAt(cursor) : undefined;
  return own && row !== undefined ? { opening: own.opening, split: own.split.name, row } : undefined;
}

async function openCursor() {
  const place = await selected();
  if (place) view.go({ row: `${place.row}`, at: `${top()}` });
}

/**
 * Under a scaled bar, a touch or a press on the track moves one for one, and the thumb jumps. A
 * busy browser reports several steps as one, so they are told apart by the thumb's least move.
 * @param {number} moved
 */
function isStep(moved) {
  const thumbPixel = scrollRange() / scroller.clientHeight;
  const longest = isTrackPressed ? THUMB_REACH * thumbPixel : thumbPixel / ratio / 2;
  return isScaled() && Math.abs(moved) <= Math.max(scroller.clientHeight, longest);
}

scroller.addEventListener("mousedown", (event) => {
  const thumb = (scroller.scrollTop / scrollRange()) * scroller.clientHeight;
  isTrackPressed = event.target === scroller && Math.abs(event.offsetY - thumb) > 2 * THUMB_REACH;
});
scroller.addEventListener("scroll", () => {
  if (scroller.scrollTop === expectedTop) return;
  const moved = scroller.scrollTop - expectedTop;
  moveTo(isStep(moved) ? offset + moved * ratio : (scroller.scrollTop / scrollRange()) * layout.end, true);
});
scroller.addEventListener("scrollend", () => isScaled() && placeScrollBar());

// Under a scaled scroll bar, the wheel would skip whole screens.
scroller.addEventListener(
  "wheel",
  (event) => {
    if (event.ctrlKey || !isScaled()) return;
    event.preventDefault();
    const unit = [devicePixelRatio, layout.stepY / 3, canvas.height][event.deltaMode];
    moveTo(offset + event.deltaY * unit);
  },
  { passive: false },
);

function isCursorInSight() {
  const y = layout.margin + Math.floor(cursor / layout.columns) * layout.stepY - offset;
  return -layout.height < y && y < canvas.height;
}

/** Whether the cursor was in sight. If not, it now is. */
function bringCursor() {
  const wasInSight = isCursorInSight();
  if (!wasInSight) cursor = firstInSight() + (offset % layout.stepY ? layout.columns : 0);
  cursor = Math.max(0, Math.min(cursor, (sheets?.count ?? 0) - 1));
  redraw();
  return wasInSight;
}

/** @param {() => number} by A cursor that was out of sight only comes back. */
const stepBy = (by) => () => bringCursor() && point(cursor + by());

/** @param {number} pages */
function turnPage(pages) {
  bringCursor();
  point(cursor + pages * layout.columns * Math.max(1, Math.floor(canvas.height / layout.stepY)));
}

/** Only an image that is on the screen can be marked. */
const markingCommands = Object.entries(marking.commands(selected)).map(([name, command]) => [
  name,
  (/** @type {string} */ key) => (name === "u" || bringCursor()) && command(key),
]);

input.listen(scroller, {
  ...Object.fromEntries(markingCommands),
  ArrowLeft: stepBy(() => -1),
  ArrowRight: stepBy(() => 1),
  p: stepBy(() => -1),
  n: stepBy(() => 1),
  ArrowUp: stepBy(() => -layout.columns),
  ArrowDown: stepBy(() => layout.columns),
  PageUp: () => turnPage(-1),
  PageDown: () => turnPage(1),
  Home: () => point(0),
  End: () => point(Infinity),
  Enter: () => (bringCursor(), openCursor()),
  " ": () => (bringCursor(), openCursor()),
});

/** @param {MouseEvent} event */
function positionAt(event) {
  const column = Math.floor((event.offsetX * ratio - layout.margin) / layout.stepX);
  const line = Math.floor((event.offsetY * ratio + offset - layout.margin) / layout.stepY);
  const position = line * layout.columns + column;
  const isOnGrid = Math.min(column, line) >= 0 && column < layout.columns;
  return isOnGrid && position < (sheets?.count ?? 0) ? position : undefined;
}

scroller.addEventListener("focus", bringCursor);
scroller.addEventListener("blur", redraw);

canvas.addEventListener("click", (event) => {
  const position = positionAt(event);
  if (position === undefined) return;
  cursor = position;
  openCursor();
});
canvas.addEventListener("pointermove", (event) => {
  const position = positionAt(event);
  const sheet = position === undefined ? undefined : sheets?.peek(position);
  canvas.title = sheet?.captions[(position ?? 0) % (sheets?.split.sheetRows ?? 1)] ?? "";
});

addEventListener("marks", redraw);
new ResizeObserver(refit).observe(scroller);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
