// Asking the server, and the shapes of its answers.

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
 * @typedef {object} Sheet
 * @property {number[]} rows
 * @property {string} picture All tiles, each below the last.
 * @property {(string | null)[]} captions `null` for a row that cannot be read.
 * @property {boolean[]} mistakes
 * @property {string | null} problem
 */

/** @typedef {{row: number, picture: string | null, facts: [string, string][]}} Row */
/** @typedef {Record<string, string | number>} Query */

/**
 * @param {string} name
 * @param {Query} query
 * @param {RequestInit} options
 * @returns {Promise<any>}
 */
export async function ask(name, query = {}, options = {}) {
  const search = new URLSearchParams(Object.entries(query).map(([key, own]) => [key, `${own}`]));
  const reply = await fetch(`api/${name}?${search}`, options).catch(() => {
    throw new Error("The server has stopped. Start it again, and open the address that it gives.");
  });
  if (reply.status === 403) throw new Error("The server was restarted. Open its new address.");
  const answer = await reply.json().catch(() => ({ problem: "The server failed. See its log." }));
  if (!reply.ok) throw new Error(answer.problem);
  return answer;
}
