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
/**
 * Where the following of one peer stands (REP-6), and what it was valid for (REP-8).
 * @typedef {{cursor: string, settings: string, now: number}} Bookmark
 */
/**
 * One atomic change. A store is the sum of its changes.
 * @typedef {object} Change
 * @property {number} [end] The end of the feed.
 * @property {number[]} [remove] Positions.
 * @property {{position: number, record: SignedRecord}} [add]
 * @property {{name: string, begins: number}} [epoch] A start, and the end of the feed at that time.
 * @property {Bookmark & {peer: string}} [bookmark]
 */

/** A change could not be made durable (PUB-16). */
export class StorageError extends Error {}

export class Store {
  /** @type {Map<number, Entry>} By position, in feed order. */
  entries = new Map();
  /** @type {Map<string, Bookmark>} By the peer's URL. */
  bookmarks = new Map();
  /** The last position given out. The first is 1. */
  end = 0;
  /** @type {{name: string, begins: number}[]} The last is this run's. */
  #epochs = [];
  #uses = 0;
  #persist;

  /**
   * @param {Iterable<Change>} history
   * @param {(change: Change) => void} persist Returns once the change is durable, or throws.
   */
  constructor(history = [], persist = () => {}) {
    this.#persist = persist;
    for (const change of history) this.#apply(change);
  }

  /**
   * PUB-15: nothing is visible before it is durable.
   * @param {Change} change
   */
  commit(change) {
    this.#persist(change);
    this.#apply(change);
  }

  /** @param {Change} change */
  #apply({ remove = [], add, epoch, bookmark, end = 0 }) {
    for (const position of remove) this.entries.delete(position);
    if (add) {
      const { position, record } = add;
      const author = toHex(record.authorPubkey);
      this.entries.set(position, { record, author, digest: toHex(digest(record)), position, lastUse: ++this.#uses });
    }
    if (epoch) this.#epochs.push(epoch);
    if (bookmark) this.bookmarks.set(bookmark.peer, bookmark);
    this.end = Math.max(this.end, end, add?.position ?? 0, epoch?.begins ?? 0);
  }

  /**
   * The fewest changes that give this state.
   * @returns {Change[]}
   */
  history() {
    return [
      { end: this.end }, // FEED-1: the last record may be gone.
      ...this.#epochs.slice(-1001).map((epoch) => ({ epoch })), // FEED-3
      ...[...this.entries.values()].map(({ position, record }) => ({ add: { position, record } })),
      ...[...this.bookmarks].map(([peer, bookmark]) => ({ bookmark: { ...bookmark, peer } })),
    ];
  }

  /** Called at each start. */
  open() {
    this.commit({ epoch: { name: toHex(randomBytes(12)), begins: this.end } });
    for (const entry of this.entries.values()) this.use(entry); // RUN-2
  }

  get epoch() {
    return this.#epochs[this.#epochs.length - 1].name;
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
    const [name, endWhenIssued, position] = [match[1], Number(match[2]), Number(match[3])];
    const index = this.#epochs.findIndex((epoch) => epoch.name === name);
    const end = this.#epochs[index + 1]?.begins ?? this.end;
    return index >= 0 && endWhenIssued <= end && position <= endWhenIssued ? position : 0;
  }
}
