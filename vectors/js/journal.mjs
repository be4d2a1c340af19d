// A store on disk: one file with a checksummed line for each change, synced before it counts.
import { Buffer } from 'node:buffer';
import console from 'node:console';
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { platform } from 'node:process';
import { jsonRecord } from './json.mjs';
import { StorageError, Store } from './store.mjs';

/** @import { Change } from './store.mjs' */

/** @param {string} text */
const checksum = (text) => createHash('sha256').update(text).digest('hex').slice(0, 16);

/**
 * A line begins with its line feed, so that what a failed write left cannot spoil the next one.
 * @param {Change} change
 */
function encode({ add, ...rest }) {
  const text = JSON.stringify({ ...rest, add: add && { position: add.position, record: jsonRecord(add.record) } });
  return `\n${checksum(text)} ${text}`;
}

/**
 * @param {string} path
 * @returns {Generator<Change>}
 */
function* replay(path) {
  if (!fs.existsSync(path)) return;
  for (const line of fs.readFileSync(path, 'latin1').split('\n').filter(Boolean)) {
    const text = line.slice(17);
    if (line.slice(0, 16) !== checksum(text)) {
      console.error('skipped a torn or damaged line of the journal'); // LIM-4
      continue;
    }
    const change = JSON.parse(text);
    const record = change.add?.record;
    if (record) {
      record.authorPubkey = Buffer.from(record.authorPubkey, 'hex');
      record.payload = Buffer.from(record.payload, 'base64');
      record.signature = Buffer.from(record.signature, 'hex');
    }
    yield change;
  }
}

class Journal {
  #folder;
  /** @type {number | undefined} */
  #file;
  /** The size at which the file is next rewritten. */
  #limit = 0;

  /** @param {string} folder */
  constructor(folder) {
    fs.mkdirSync(folder, { recursive: true });
    this.#folder = folder;
    this.path = join(folder, 'journal');
  }

  /**
   * @param {Change} change
   * @param {Store} store The state before the change.
   */
  write(change, store) {
    try {
      const full = this.#file === undefined || fs.fstatSync(this.#file).size >= this.#limit;
      const file = full ? this.#rewrite(store) : /** @type {number} */ (this.#file);
      fs.appendFileSync(file, encode(change));
      fs.fsyncSync(file);
    } catch (cause) {
      this.#limit = 0; // After a failure nobody knows what the file holds, so it is replaced.
      throw new StorageError('a write to the store failed', { cause });
    }
  }

  /**
   * Replaces the file by one without the changes that no longer matter.
   * @param {Store} store
   */
  #rewrite(store) {
    if (this.#file !== undefined) fs.closeSync(this.#file);
    this.#file = undefined;
    const text = store.history().map(encode).join('');
    fs.writeFileSync(`${this.path}.new`, text, { flush: true });
    fs.renameSync(`${this.path}.new`, this.path);
    if (platform !== 'win32') {
      const folder = fs.openSync(this.#folder, 'r');
      try {
        fs.fsyncSync(folder);
      } finally {
        fs.closeSync(folder);
      }
    }
    this.#limit = 2 * text.length + 2 ** 20;
    this.#file = fs.openSync(this.path, 'a');
    return this.#file;
  }
}

/** @param {string} folder */
export function openStore(folder) {
  const journal = new Journal(folder);
  /** @type {Store} */
  const store = new Store(replay(journal.path), (change) => journal.write(change, store));
  return store;
}
