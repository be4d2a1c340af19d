// What outlives a restart: the records, their positions and the meaning of cursors (FEED-1 to FEED-4).
import { randomBytes } from 'node:crypto';
import { digest, toHex } from './record.mjs';

/** @import { SignedRecord } from './record.mjs' */

/**
 * @typedef {object} Entry
 * @property {SignedRecord} record
 * @property {string} author The key, in hex.
 * @property {string} digest In hex, which sorts as the bytes do.
 * @property {number} position
 * @property {number} lastUse
 */

export class Store {
  /** @type {Set<Entry>} In feed order. */
  entries = new Set();
  /** The last position given out. The first is 1. */
  end = 0;
  epoch = '';
  /** @type {Map<string, number>} Where each earlier epoch ended. */
  #epochEnds = new Map();
  #uses = 0;

  /** Called at each start. */
  open() {
    if (this.epoch) this.#epochEnds.set(this.epoch, this.end);
    this.epoch = toHex(randomBytes(12));
    for (const entry of this.entries) this.use(entry); // RUN-2
  }

  /**
   * FEED-1.
   * @param {SignedRecord} record
   */
  append(record) {
    this.entries.add({
      record,
      author: toHex(record.authorPubkey),
      digest: toHex(digest(record)),
      position: ++this.end,
      lastUse: ++this.#uses,
    });
  }

  /**
   * EVI-2.
   * @param {Entry} entry
   */
  use(entry) {
    entry.lastUse = ++this.#uses;
  }

  /** @param {number} position */
  cursorAt(position) {
    return `${this.epoch}.${this.end}.${position}`;
  }

  /**
   * FEED-4: a cursor that this store cannot have issued is read as `start`.
   * @param {string} cursor
   */
  positionOf(cursor) {
    const match = /^([0-9a-f]+)\.([0-9]+)\.([0-9]+)$/.exec(cursor);
    if (!match) return 0;
    const [epoch, endWhenIssued, position] = [match[1], Number(match[2]), Number(match[3])];
    const end = epoch === this.epoch ? this.end : this.#epochEnds.get(epoch);
    return end !== undefined && endWhenIssued <= end && position <= endWhenIssued ? position : 0;
  }
}
