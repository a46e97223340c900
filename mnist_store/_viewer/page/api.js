// Asking the server, and the shapes of its answers.

/**
 * @typedef {object} Split
 * @property {string} name
 * @property {number} rows
 * @property {string} summary
 * @property {boolean} arePictures
 * @property {[number, number]} shape An image's height and width.
 * @property {[number, number]} tile The same in a sheet, where large images are shrunk.
 * @property {number} sheetRows
 * @property {string[]} fields Those with one value a row.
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
 * @returns {Promise<any>}
 */
export async function ask(name, query = {}) {
  const search = new URLSearchParams(Object.entries(query).map(([key, own]) => [key, `${own}`]));
  const reply = await fetch(`api/${name}?${search}`).catch(() => {
    throw new Error("The server has stopped. Start it again, and reload this page.");
  });
  const answer = await reply.json().catch(() => ({ problem: "The server failed. See its log." }));
  if (!reply.ok) throw new Error(answer.problem);
  return answer;
}
