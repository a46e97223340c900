// What is being looked at. It lives in the address, so reload and Back work.

const DEFAULTS = {
  split: "",
  label: "",
  field: "",
  value: "",
  mistakes: "",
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
};

/** @typedef {typeof DEFAULTS} View */

/** @returns {View} */
export function current() {
  return { ...DEFAULTS, ...Object.fromEntries(new URLSearchParams(location.search)) };
}

/** The part of the view that says which rows match. */
export function filter() {
  const { split, label, field, value, mistakes, sort } = current();
  return { split, label, field, value, mistakes, sort };
}

export const UNFILTERED = { label: "", field: "", value: "", mistakes: "", sort: "" };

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
 * Change the view and draw it.
 * @param {Partial<View>} changes
 * @param {boolean} isStep Whether Back returns to the view before.
 */
export function go(changes, isStep = true) {
  if (isStep) history.pushState(null, "", address(changes));
  else note(changes);
  dispatchEvent(new PopStateEvent("popstate"));
}
