// The keys that mark a row, which are the same in the grid and under the large picture.

import * as marks from "./marks.js";
import * as picker from "./picker.js";
import * as view from "./view.js";

/**
 * @param {() => Promise<import("./api.js").Place | undefined>} target The row that is meant now.
 * @returns {import("./input.js").Commands}
 */
export function commands(target) {
  /** @param {marks.Action} action */
  const toggle = (action) => () => target().then((place) => place && marks.toggle(place, action));
  return {
    d: toggle("drop"),
    Delete: toggle("drop"),
    k: toggle("keep"),
    l: () => picker.relabel(view.current().split, target()),
    digit: (key) => picker.relabel(view.current().split, target(), key),
    u: marks.undo,
  };
}
