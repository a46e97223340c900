// What is being looked at. It lives in the address, so reload and Back work.

const DEFAULTS = {
  split: "",
  label: "",
  field: "",
  value: "",
  mistakes: "",
  /** A class that the model gave. */
  predicted: "",
  /** A field, behind + for rising or - for falling. */
  sort: "",
  zoom: "2",
  /** The position of the first image in sight, among those that match. */
  at: "0",
  /** The row that is shown large. */
  row: "",
  /** The kind of finding, if the audit is shown. */
  audit: "",
  deep: "",
  /** Whether the confusion matrix is shown. */
  matrix: "",
};

/** @typedef {typeof DEFAULTS} View */

/** @returns {View} */
export function current() {
  return { ...DEFAULTS, ...Object.fromEntries(new URLSearchParams(location.search)) };
}

/** The part of the view that says which rows match. */
export function filter() {
  const { split, label, field, value, mistakes, predicted, sort } = current();
  return { split, label, field, value, mistakes, predicted, sort };
}

export const UNFILTERED = { label: "", field: "", value: "", mistakes: "", predicted: "", sort: "" };

/** @param {Partial<View>} changes */
function address(changes) {
  const usual = new URLSearchParams(DEFAULTS);
  const pairs = Object.entries({ ...current(), ...changes });
  return `?${new URLSearchParams(pairs.filter(([key, own]) => own !== usual.get(key)))}`;
}

/**
 * Change the address, without a step for Back and without drawing.
 * @param {Partial<View>} changes
 */
export function note(changes) {
  history.replaceState(null, "", address(changes));
}

/**
 * Take out of the address what a split lacks, as an old link may name.
 * @param {import("./api.js").Split} split
 * @returns {string} What to tell the user.
 */
export function fitTo(split) {
  const now = current();
  const lacks = (/** @type {string} */ field) => field && !split.fields.some(([name]) => name === field);
  const missing = new Set();
  /** @type {(what: string, changes: Partial<View>) => void} */
  const leaveOut = (what, changes) => {
    missing.add(what);
    note({ ...changes, at: "0" });
  };
  if (now.split && now.split !== split.name) leaveOut(`split "${now.split}"`, { row: "" });
  if (lacks(now.field)) leaveOut(`field "${now.field}"`, { field: "", value: "" });
  if (lacks(now.sort.slice(1))) leaveOut(`field "${now.sort.slice(1)}"`, { sort: "" });
  if (!split.hasPredictions && (now.mistakes || now.predicted)) {
    leaveOut('field "prediction"', { mistakes: "", predicted: "" });
  }
  note({ split: split.name, matrix: split.hasPredictions ? now.matrix : "" });
  return missing.size ? `There is no ${[...missing].join(" or ")}, so that part of the address is left out.` : "";
}

/**
 * Change the view and draw it.
 * @param {Partial<View>} changes
 * @param {boolean} isStep Whether Back returns to the view before.
 */
export function go(changes, isStep = true) {
  if (isStep) history.pushState(null, "", address(changes));
  else note(changes);
  dispatchEvent(new PopStateEvent("popstate"));
}
