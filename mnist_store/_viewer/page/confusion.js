// The confusion matrix, whose cells filter the grid.

import * as api from "./api.js";
import { make, part, report, spelled } from "./dom.js";
import * as input from "./input.js";
import * as view from "./view.js";

/**
 * @typedef {object} Matrix
 * @property {{value: string, title: string}[]} classes
 * @property {number[][]} counts By label, and then by prediction.
 * @property {number} judged
 * @property {number} right
 * @property {number} rowsLeftOut
 * @property {number} classesLeftOut
 */

const table = part("cells");
let drawnFor = "";

/** @param {api.Split} split */
export async function show(split) {
  const { matrix, field, value } = view.current();
  part("confusion").hidden = !split.hasPredictions;
  part("confusion").ariaPressed = `${Boolean(matrix)}`;
  part("matrix").hidden = !matrix;
  const query = { opening: api.opening, split: split.name, field, value };
  if (matrix && JSON.stringify(query) !== drawnFor) {
    const own = (drawnFor = JSON.stringify(query));
    table.replaceChildren();
    part("accuracy").textContent = "";
    const found = await api.ask("confusion", query).catch(report);
    if (own !== drawnFor) return;
    if (found) draw(found);
    else drawnFor = "";
  }
  markCell();
}

/** @param {Matrix} matrix */
function draw({ classes, counts, judged, right, rowsLeftOut, classesLeftOut }) {
  const worst = Math.max(1, ...counts.flatMap((line, y) => line.filter((_, x) => x !== y)));
  const lines = counts.map((line, y) => {
    const cells = line.map((count, x) => {
      if (!count) return make("td");
      const title = `${classes[y].title}, predicted as ${classes[x].title}: ${spelled(count)}`;
      const button = make("button", { title, ariaLabel: title, tabIndex: -1 }, spelled(count));
      Object.assign(button.dataset, { label: classes[y].value, predicted: classes[x].value, y, x });
      button.classList.toggle("right", x === y);
      button.style.setProperty("--share", `${8 + (37 * count) / worst}%`);
      button.onclick = () => choose(button);
      return make("td", {}, button);
    });
    return make("tr", {}, heading(classes[y].title, "row"), ...cells);
  });
  const headings = classes.map(({ title }) => heading(title, "col"));
  table.replaceChildren(make("tr", {}, make("td"), ...headings), ...lines);
  table.classList.toggle("named", classes.some(({ title }) => title.length > 4));
  table.querySelector("button")?.setAttribute("tabindex", "0");
  const sentences = [
    "Labels go down, and predictions across. Choose a cell to see its rows.",
    judged && `${spelled(right)} of ${spelled(judged)} are right (${((100 * right) / judged).toFixed(1)}%).`,
    rowsLeftOut && `Left out, with no label or no prediction: ${spelled(rowsLeftOut)}.`,
    classesLeftOut && `These are the classes of the commonest mistakes, of ${spelled(classes.length + classesLeftOut)}.`,
  ];
  part("accuracy").textContent = sentences.filter(Boolean).join(" ");
}

/** @type {(title: string, scope: string) => HTMLElement} */
const heading = (title, scope) => make("th", { scope, title }, make("span", {}, title));

/** @param {HTMLButtonElement} button */
function choose(button) {
  const { label = "", predicted = "" } = button.ariaPressed === "true" ? {} : button.dataset;
  view.go({ label, predicted, mistakes: "", at: "0", row: "" });
}

function markCell() {
  const { label, predicted } = view.current();
  for (const button of table.querySelectorAll("button")) {
    button.ariaPressed = `${button.dataset.label === label && button.dataset.predicted === predicted}`;
  }
}

/** @type {(axis: "x" | "y", by: number) => () => void} To the next cell that has any rows. */
const move = (axis, by) => () => {
  const from = document.activeElement;
  if (!(from instanceof HTMLButtonElement)) return;
  const line = axis === "y" ? `[data-x="${from.dataset.x}"]` : "";
  input.moveFocus([...table.querySelectorAll(`button${line}`)], by);
};

input.listen(table, {
  ArrowLeft: move("x", -1),
  ArrowRight: move("x", 1),
  ArrowUp: move("y", -1),
  ArrowDown: move("y", 1),
});
part("confusion").addEventListener("click", () => {
  view.go({ matrix: view.current().matrix ? "" : "1", audit: "" });
});
