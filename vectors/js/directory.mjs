// Sections 2 to 7: what is stored, evicted and served. Each operation scans the whole store,
// which keeps the code close to the rules; a relay for real use would keep indexes.
import { Limiter } from './limiter.mjs';
import { digest, toHex, verify } from './record.mjs';
import { checkSettings } from './settings.mjs';
import { StorageError } from './store.mjs';

/** @import { Result } from './messages.mjs' */
/** @import { SignedRecord } from './record.mjs' */
/** @import { Settings } from './settings.mjs' */
/** @import { Entry, Store } from './store.mjs' */

const PAGE_BYTES = 65536;

/**
 * EVI-1: the victim sorts first. The hidden record that EVI-3 gives away sorts last.
 * @param {Entry} a
 * @param {Entry} b
 */
const byAge = (a, b) => a.record.timestamp - b.record.timestamp || a.lastUse - b.lastUse;

/** One run of a relay, from a start to the next. */
export class Directory {
  /** HTTP-5. */
  totals = { totalPublished: 0, totalReplicated: 0, totalRejected: 0, totalEvicted: 0 };
  /** Called after each record that is stored. */
  onStored = () => {};
  #limiter;

  /**
   * @param {Settings} settings
   * @param {Store} store
   * @param {() => number} clock
   */
  constructor(settings, store, clock) {
    checkSettings(settings);
    this.settings = settings;
    this.store = store;
    this.clock = clock;
    this.#limiter = new Limiter(settings.publishRatePerMinute);
    store.open();
    if (settings.enabled) {
      // RUN-3
      this.sweep();
      for (const entries of this.#byAuthor()) this.#trim(entries, settings.maxEntriesPerAuthor);
      this.totals.totalEvicted += this.#trim(this.#held(), settings.maxTotalEntries);
    }
  }

  // Times are subtracted, never added: a sum can pass 2^53 and be rounded.

  /**
   * TIME-1.
   * @param {SignedRecord} record
   */
  #isExpired(record) {
    return this.clock() - record.timestamp > this.settings.ttlSeconds;
  }

  /**
   * TIME-2. A held record that is ahead is hidden.
   * @param {SignedRecord} record
   */
  #isAhead(record) {
    return record.timestamp - this.clock() >= this.settings.clockSkewToleranceSeconds;
  }

  /** The entries that fill the caps, visible or hidden, in feed order. */
  #held() {
    return [...this.store.entries.values()].filter((entry) => !this.#isExpired(entry.record));
  }

  #expired() {
    return [...this.store.entries.values()].filter((entry) => this.#isExpired(entry.record));
  }

  #byAuthor() {
    /** @type {Map<string, Entry[]>} */
    const groups = new Map();
    for (const entry of this.#held()) {
      const group = groups.get(entry.author) ?? [];
      group.push(entry);
      groups.set(entry.author, group);
    }
    return groups.values();
  }

  /**
   * The order in which entries lose their places: hidden ones from the newest down (EVI-3),
   * then the rest from the oldest up (EVI-1, PUB-10).
   * @param {Entry[]} entries
   */
  #evictionOrder(entries) {
    const sorted = entries.toSorted(byAge);
    const hidden = sorted.filter((entry) => this.#isAhead(entry.record));
    return [...hidden.reverse(), ...sorted.filter((entry) => !this.#isAhead(entry.record))];
  }

  /**
   * @param {Entry[]} entries
   * @param {number} cap
   */
  #trim(entries, cap) {
    const excess = Math.max(0, entries.length - cap);
    return this.#remove(this.#evictionOrder(entries).slice(0, excess));
  }

  /**
   * @param {Entry[]} entries
   * @returns {number} How many they were.
   */
  #remove(entries) {
    if (entries.length > 0) this.store.commit({ remove: entries.map((entry) => entry.position) });
    return entries.length;
  }

  sweep() {
    if (!this.settings.enabled) return; // RUN-3
    this.totals.totalEvicted += this.#remove(this.#expired());
  }

  /**
   * Section 3. The caller has applied PUB-1 and PUB-2.
   * @param {SignedRecord} record
   * @param {string | null} source Null for a replicated record (REP-1).
   * @returns {Result}
   */
  publish(record, source) {
    let result;
    try {
      result = this.#judge(record, source);
    } catch (error) {
      if (!(error instanceof StorageError)) throw error;
      result = { status: 'unavailable', message: error.message }; // PUB-16
    }
    if (result.status === 'stored') {
      this.totals.totalPublished++;
      if (source === null) this.totals.totalReplicated++;
      this.onStored();
    } else if (result.status !== 'duplicate') {
      this.totals.totalRejected++;
    }
    return result;
  }

  /**
   * PUB-3 to PUB-6.
   * @param {SignedRecord} record
   * @param {string | null} source
   * @returns {Result}
   */
  #judge(record, source) {
    const replicated = source === null;
    const now = this.clock();
    if (record.payload.length > this.settings.maxEntryBytes) {
      return { status: 'too_large', message: 'the payload is too long' }; // PUB-3
    }
    const late = !replicated && now - record.timestamp >= this.settings.clockSkewToleranceSeconds; // REP-3
    if (late || this.#isAhead(record) || this.#isExpired(record)) {
      return this.#withClock('bad_timestamp', 'the timestamp is too far from the clock'); // PUB-4
    }
    const retryAfterSeconds = replicated ? 0 : this.#limiter.attempt(source, now); // REP-2
    if (retryAfterSeconds > 0) return { status: 'rate_limited', message: 'no quota is left', retryAfterSeconds }; // PUB-5
    if (!verify(record)) return { status: 'bad_signature', message: 'the signature is invalid' }; // PUB-6
    return this.#place(record, replicated);
  }

  /**
   * PUB-7 to PUB-14.
   * @param {SignedRecord} record
   * @param {boolean} replicated
   * @returns {Result}
   */
  #place(record, replicated) {
    const author = toHex(record.authorPubkey);
    const held = this.#held();
    const own = held.filter((entry) => entry.author === author);

    const twin = own.find((entry) => entry.record.timestamp === record.timestamp);
    if (twin) {
      const fresh = toHex(digest(record));
      if (fresh === twin.digest) return { status: 'duplicate', message: 'already held' }; // PUB-7
      return fresh < twin.digest ? this.#keep(record, twin) : this.#stale(own); // PUB-8, PUB-9
    }
    if (own.length >= this.settings.maxEntriesPerAuthor) {
      const [loser] = this.#evictionOrder(own);
      const wins = this.#isAhead(loser.record) || record.timestamp > loser.record.timestamp;
      return wins ? this.#keep(record, loser) : this.#stale(own); // EVI-3, PUB-10, PUB-11
    }
    if (held.length >= this.settings.maxTotalEntries) {
      const [loser] = this.#evictionOrder(held);
      const lead = record.timestamp - loser.record.timestamp;
      const wins = this.#isAhead(loser.record) || (replicated ? lead > 0 : lead >= 0); // EVI-3, REP-4
      if (!wins) return this.#withClock('full', 'the directory is full'); // PUB-12
      const result = this.#keep(record, loser); // PUB-13
      this.totals.totalEvicted++;
      return result;
    }
    return this.#keep(record); // PUB-14
  }

  /**
   * @param {SignedRecord} record
   * @param {Entry} [replaced]
   * @returns {Result}
   */
  #keep(record, replaced) {
    // The new record may be taking an expired one's place. If that one stayed, it could come
    // back to life (TIME-3) and overfill a cap.
    const expired = this.#expired();
    const remove = [...expired, ...(replaced ? [replaced] : [])].map((entry) => entry.position);
    this.store.commit({ remove, add: { position: this.store.end + 1, record } }); // FEED-1
    this.totals.totalEvicted += expired.length;
    return { status: 'stored', message: 'stored' };
  }

  /**
   * PUB-18.
   * @param {Entry[]} own
   * @returns {Result}
   */
  #stale(own) {
    const heldTimestamp = own
      .filter((entry) => !this.#isAhead(entry.record))
      .reduce((newest, entry) => Math.max(newest, entry.record.timestamp), 0);
    return { status: 'stale', message: 'a held record supersedes this one', heldTimestamp };
  }

  /**
   * PUB-18.
   * @param {string} status
   * @param {string} message
   * @returns {Result}
   */
  #withClock(status, message) {
    return { status, message, now: this.clock(), toleranceSeconds: this.settings.clockSkewToleranceSeconds };
  }

  /**
   * GET-1.
   * @param {Uint8Array} authorPubkey
   */
  get(authorPubkey) {
    const author = toHex(authorPubkey);
    const entries = this.#held().filter((entry) => entry.author === author && !this.#isAhead(entry.record));
    for (const entry of entries) this.store.use(entry); // EVI-2
    return entries.sort(byAge).reverse().map((entry) => entry.record);
  }

  /**
   * One page of the feed, for a list or a subscription (LIST-1 to LIST-3).
   * @param {number} after A position.
   * @param {number} since
   * @param {number} limit
   * @returns {{entries: Entry[], position: number, remaining: number}} The page, where its reader
   *   then stands, and how many more records match.
   */
  read(after, since, limit) {
    const held = this.#held().filter((entry) => entry.position > after);
    const matches = held.filter(({ record }) => !this.#isAhead(record) && record.timestamp > since);
    const entries = [];
    let bytes = 0;
    for (const entry of matches) {
      if (entries.length >= limit || bytes >= PAGE_BYTES) break;
      entries.push(entry);
      bytes += entry.record.payload.length;
    }
    const last = entries.at(-1)?.position ?? after;
    const remaining = matches.length - entries.length;
    if (remaining > 0) return { entries, position: last, remaining };
    // Stop short of a hidden record, so that the reader gets it once it is visible.
    const hidden = held.find((entry) => entry.position > last && this.#isAhead(entry.record));
    return { entries, position: hidden ? hidden.position - 1 : this.store.end, remaining };
  }
}
