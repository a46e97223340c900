// The one place that decides whether a key or a click is a deliberate act.

/** @typedef {Record<string, (key: string) => unknown>} Commands By key. `digit` is any digit. */

/** Holding one of these down repeats it. Any other key acts once a press. */
const MOVES = /^(Arrow\w+|PageUp|PageDown|n|p)$/;

/** @type {Map<Element, Commands>} */
const regions = new Map();
/** @type {Commands} */
const everywhere = {};

/**
 * The keys that work while the focus is in a region. Nowhere else does a plain key do anything.
 * @type {(region: HTMLElement, commands: Commands) => void}
 */
export function listen(region, commands) {
  regions.set(region, commands);
}

/** @param {() => unknown} undo For Ctrl+Z, the only combination that is ours. */
export function listenForUndo(undo) {
  everywhere.undo = undo;
}

/**
 * Move the focus within a group that is one stop for Tab.
 * @type {(buttons: Element[], by: number) => void}
 */
export function moveFocus(buttons, by) {
  const from = document.activeElement;
  const next = from && buttons[buttons.indexOf(from) + by];
  if (!(from instanceof HTMLElement && next instanceof HTMLElement)) return;
  [from.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
}

/** Give the focus to where the work is. */
export function focusWork() {
  const open = document.querySelector("dialog[open]");
  const list = document.querySelector("#findings:not([hidden]) #items:not(:empty)");
  const region = open ?? list ?? document.querySelector("#grid");
  if (region instanceof HTMLElement) region.focus({ preventScroll: true });
}

/** @type {(event: KeyboardEvent, target: Element) => (() => unknown) | undefined} */
function commandFor(event, target) {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const isForDialogOrField = document.querySelector("dialog[open]") || target.matches("[type=search]:not(:placeholder-shown)");
  if (key === "Escape" && !isForDialogOrField) return focusWork;
  const isTyping = event.isComposing || target.matches("input, select, textarea, #picker *");
  if (isTyping || event.altKey) return undefined;
  if (event.ctrlKey || event.metaKey) {
    return key === "z" && !event.shiftKey && !event.repeat ? () => everywhere.undo(key) : undefined;
  }
  if ((key === "Enter" || key === " ") && target.matches("button, a")) return undefined;
  const commands = [...regions].find(([region]) => region.contains(target))?.[1] ?? {};
  const name = /^\d$/.test(key) ? "digit" : key;
  const command = (event.shiftKey && commands[`Shift+${name}`]) || commands[name];
  if (!command) return undefined;
  return event.repeat && !MOVES.test(key) ? () => {} : () => command(key);
}

addEventListener("keydown", (event) => {
  if (event.defaultPrevented) return;
  // The focus falls to the body when its element goes away.
  if (event.target === document.body && !/^(Tab|Shift|Control|Alt|Meta)$/.test(event.key)) focusWork();
  const command = commandFor(event, document.activeElement ?? document.body);
  if (!command) return;
  event.preventDefault();
  command();
});

// The second click of a double click lands on whatever the first one put under the pointer.
for (const type of ["mousedown", "click"]) {
  addEventListener(type, swallowSecondClick, { capture: true });
}

/** @param {Event} event */
function swallowSecondClick(event) {
  const { target } = event;
  if (!(event instanceof MouseEvent) || event.detail < 2 || !(target instanceof Element)) return;
  const isControl = target.closest("button, canvas, [role=option]") || target.matches("dialog");
  if (!isControl || target.closest("[data-repeats]")) return;
  event.preventDefault();
  event.stopPropagation();
}
