// The images that match a filter, fetched a sheet at a time.

import { ask, opening } from "./api.js";
import { report, withdraw } from "./dom.js";

const MOST_SHEETS = 96;
const RETRY_MS = 1500;
// Dragging the scroll bar passes thousands of sheets, and must not queue them all.
const MOST_IN_FLIGHT = 3;

/** @typedef {import("./api.js").Sheet & {image: HTMLImageElement}} Loaded */

export class Sheets {
  /** @type {Map<number, Promise<Loaded | null>>} */
  #asked = new Map();
  /** @type {Map<number, Loaded | null>} The least recently used first; `null` if it failed. */
  #loaded = new Map();

  /**
   * @param {import("./api.js").Split} split
   * @param {import("./api.js").Query} filter
   * @param {number} count
   * @param {() => void} onArrival
   */
  constructor(split, filter, count, onArrival) {
    this.opening = opening;
    this.split = split;
    this.filter = filter;
    this.count = count;
    this.onArrival = onArrival;
  }

  /**
   * The sheet with this position, or `undefined` while it is on its way.
   * @param {number} position
   */
  peek(position) {
    const number = Math.floor(position / this.split.sheetRows);
    const sheet = this.#loaded.get(number);
    if (sheet !== undefined) {
      this.#loaded.delete(number);
      this.#loaded.set(number, sheet);
    } else if (this.#asked.size < MOST_IN_FLIGHT) {
      this.#fetch(number);
    }
    return sheet;
  }

  /** @param {number} position */
  async rowAt(position) {
    const number = Math.floor(position / this.split.sheetRows);
    const sheet = this.#loaded.get(number) ?? (await this.#fetch(number));
    return sheet?.rows[position % this.split.sheetRows];
  }

  /**
   * Where a row is, or else the next one that matches.
   * @param {number} row
   * @returns {Promise<number>}
   */
  positionOf(row) {
    return ask("position", { ...this.filter, opening: this.opening, row });
  }

  /** Ask again for the sheets that failed. */
  retryAll() {
    for (const [number, sheet] of this.#loaded) {
      if (!sheet) this.#retry(number, null);
    }
  }

  /** @type {(number: number, error: unknown) => void} */
  #retry(number, error) {
    withdraw(error);
    if (!this.#loaded.get(number)) this.#loaded.delete(number);
    this.onArrival();
  }

  /** @param {number} number */
  #fetch(number) {
    const asked = this.#asked.get(number) ?? this.#load(number);
    this.#asked.set(number, asked);
    return asked;
  }

  /** @param {number} number */
  async #load(number) {
    /** @type {Loaded | null} */
    let loaded = null;
    try {
      const sheet = await ask("sheet", { ...this.filter, opening: this.opening, number });
      const image = Object.assign(new Image(), { src: sheet.picture });
      await image.decode();
      loaded = { ...sheet, image };
      if (sheet.problem) report(sheet.problem);
    } catch (error) {
      report(error);
      setTimeout(() => this.#retry(number, error), RETRY_MS);
    }
    this.#asked.delete(number);
    this.#loaded.set(number, loaded);
    // Sheets of large images hold few, so more of them are in sight at once.
    const most = (MOST_SHEETS * 256) / Math.max(8, this.split.sheetRows);
    if (this.#loaded.size > most) this.#loaded.delete([...this.#loaded.keys()][0]);
    this.onArrival();
    return loaded;
  }
}
