// Asking the server, and the shapes of its answers.

import { part, Told } from "./dom.js";

/**
 * @typedef {object} Split
 * @property {string} name
 * @property {string} title The name, fit to be shown.
 * @property {number} rows
 * @property {string} summary
 * @property {boolean} arePictures
 * @property {[number, number]} shape An image's height and width.
 * @property {[number, number]} tile The same in a sheet, where large images are shrunk.
 * @property {number} sheetRows
 * @property {[string, string][]} fields The name and title of those with one value a row.
 * @property {boolean} hasPredictions
 */

/**
 * @typedef {object} Source
 * @property {string} opening Changes whenever the server opens the data anew.
 * @property {string} title
 * @property {string | null} version
 * @property {string | null} model
 * @property {Split[]} splits
 */

/**
 * @typedef {object} Sheet
 * @property {number[]} rows
 * @property {string} picture All tiles, each below the last.
 * @property {(string | null)[]} captions `null` for a row that cannot be read.
 * @property {boolean[]} mistakes
 * @property {string | null} problem
 */

/** @typedef {{row: number, picture: string | null, facts: [string, string][]}} Row */
/** @typedef {Record<string, string | number>} Query */

/** @typedef {{opening: string, split: string, row: number}} Place A row of one opening. */

const STOPPED =
  "The server does not answer. If it has stopped, start it again and open the address that it " +
  "gives. Your marks are kept.";
const RESTARTED = "The server was restarted. Open its new address. Your marks are kept.";

/** The opening that the page shows. */
export let opening = "";

/** @param {string} name */
export function turnTo(name) {
  opening = name;
}

/**
 * @param {string} name
 * @param {Query} query
 * @param {RequestInit} options
 * @returns {Promise<any>}
 */
export async function ask(name, query = {}, options = {}) {
  const pairs = Object.entries({ opening, ...query }).map(([key, own]) => [key, `${own}`]);
  const reply = await fetch(`api/${name}?${new URLSearchParams(pairs)}`, options).catch(() => null);
  if (!reply || reply.status === 403) {
    showConnection(reply ? RESTARTED : STOPPED);
    throw new Told("the server does not answer.");
  }
  showConnection("");
  const answer = await reply.json().catch(() => ({ problem: "The server failed. See its log." }));
  if (reply.status === 409) {
    dispatchEvent(new Event("reopened"));
    if (options.method !== "POST") throw new Told(answer.problem);
  }
  if (!reply.ok) throw new Error(answer.problem);
  return answer;
}

/** @param {string} problem Empty while the server answers. */
function showConnection(problem) {
  const hasReturned = !problem && !part("offline").hidden;
  part("offline").hidden = !problem;
  part("offline").textContent = problem;
  if (hasReturned) dispatchEvent(new Event("reconnected"));
}
