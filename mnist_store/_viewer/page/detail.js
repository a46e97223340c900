// One image, large, with what is known of it.

import { ask } from "./api.js";
import { find, make, part, spelled } from "./dom.js";
import * as filters from "./filters.js";
import * as grid from "./grid.js";
import * as marks from "./marks.js";
import * as view from "./view.js";

const HINT = "Point at a pixel, or hold Shift and use the arrow keys.";
const dialog = find("detail", HTMLDialogElement);
const large = find("large", HTMLImageElement);
const relabel = find("relabel", HTMLSelectElement);

/** @type {import("./sheets.js").Sheets | undefined} */
let sheets;
let [pixelY, pixelX] = [0, 0];
let stepping = Promise.resolve();

/** @param {import("./sheets.js").Sheets} shown */
export async function show(shown) {
  sheets = shown;
  const { split, row } = view.current();
  if (!row) return dialog.close();
  /** @type {Partial<import("./api.js").Row>} */
  const found = await ask("row", { split, row }).catch((error) => ({
    facts: [["problem", error.message]],
  }));
  if (view.current().row !== row) return;

  const [height, width] = shown.split.shape;
  const fit = Math.min(Math.min(446, innerWidth - 60) / width, (0.55 * innerHeight) / height);
  const scale = fit < 1 ? fit : Math.floor(fit);
  const picture = { src: found.picture ?? "", width: width * scale, height: height * scale };
  Object.assign(large, picture, { hidden: !found.picture, alt: `Row ${row}` });
  part("detail-title").textContent = `${shown.split.title}, row ${/^\d+$/.test(row) ? spelled(Number(row)) : row}`;
  part("pixel").textContent = found.picture ? HINT : "";
  const facts = (found.facts ?? []).map(([name, text]) => [make("dt", {}, name), make("dd", {}, text)]);
  part("facts").replaceChildren(...facts.flat());
  showMark();
  if (!dialog.open) dialog.showModal();
}

function showMark() {
  const { split, row } = view.current();
  const mark = marks.of(split, row);
  part("drop").ariaPressed = `${mark === "drop"}`;
  if (!row || relabel.dataset.shown === `${split} ${row} ${mark} ${filters.classes.length}`) return;
  relabel.dataset.shown = `${split} ${row} ${mark} ${filters.classes.length}`;
  const options = filters.classes.map(
    ({ value, title }) => new Option(`Relabel as ${title}`, value, false, title === mark),
  );
  relabel.replaceChildren(new Option("Keep the label", ""), ...options);
  relabel.hidden = !options.length;
}

/** @param {number} by */
function step(by) {
  // In turn, so that each of several quick presses counts.
  stepping = stepping.finally(async () => {
    if (!sheets || !view.current().row) return;
    const position = (await sheets.positionOf(Number(view.current().row))) + by;
    if (position < 0 || position >= sheets.count) return;
    const row = await sheets.rowAt(position);
    if (row === undefined || !view.current().row) return;
    grid.point(position);
    view.go({ row: `${row}`, at: `${grid.top()}` }, false);
  });
}

/** @type {(y: number, x: number) => Promise<void>} */
async function probe(y, x) {
  if (!sheets) return;
  const [height, width] = sheets.split.shape;
  [y, x] = [Math.max(0, Math.min(y, height - 1)), Math.max(0, Math.min(x, width - 1))];
  if (y === pixelY && x === pixelX && part("pixel").textContent !== HINT) return;
  [pixelY, pixelX] = [y, x];
  const { split, row } = view.current();
  const value = await ask("pixel", { split, row, y, x });
  if (y === pixelY && x === pixelX) part("pixel").textContent = `y ${y}, x ${x}: ${value}`;
}

large.addEventListener("pointermove", (event) => {
  const [height, width] = sheets?.split.shape ?? [0, 0];
  const y = Math.floor((event.offsetY / large.height) * height);
  probe(y, Math.floor((event.offsetX / large.width) * width));
});

dialog.addEventListener("keydown", (event) => {
  const mark = marks.forKey(event.key);
  if (event.target === relabel || event.ctrlKey) return;
  if (mark && !event.metaKey) stepping.finally(() => mark(view.current().split, view.current().row));
  const moves = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
  const move = new Map(Object.entries(moves)).get(event.key);
  if (!move || event.altKey || event.metaKey) return;
  event.preventDefault();
  if (event.shiftKey) probe(pixelY + move[0], pixelX + move[1]);
  else step(move[0] + move[1]);
});

dialog.addEventListener("click", (event) => {
  const { left, right, top, bottom } = dialog.getBoundingClientRect();
  const isInside = left <= event.x && event.x <= right && top <= event.y && event.y <= bottom;
  const isSecondClick = event.detail > 1;
  if (event.target === dialog && !isInside && !isSecondClick) dialog.close();
});
dialog.addEventListener("close", () => {
  if (view.current().row && !dialog.open) view.go({ row: "", at: `${grid.top()}` });
});
addEventListener("marks", showMark);
relabel.addEventListener("change", () => {
  marks.set(view.current().split, view.current().row, relabel.value);
});
part("drop").addEventListener("click", () => {
  marks.toggleDrop(view.current().split, view.current().row);
});
part("previous").addEventListener("click", () => step(-1));
part("next").addEventListener("click", () => step(1));
part("close").addEventListener("click", () => dialog.close());
