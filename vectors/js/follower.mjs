// Section 7: following one peer.
import console from 'node:console';
import { clearInterval, setInterval } from 'node:timers';
import { setTimeout as sleep } from 'node:timers/promises';
import { performance } from 'node:perf_hooks';
import { WebSocket } from 'ws';
import { parse } from './cbor.mjs';
import { readReply, write } from './messages.mjs';
import { verify } from './record.mjs';

/** @import { Buffer } from 'node:buffer' */
/** @import { Directory } from './directory.mjs' */
/** @import { FeedEvent } from './messages.mjs' */

const MAX_FEED_BYTES = 1_048_576; // WS-5
const SILENCE_MS = 45_000; // REP-9
const MAX_DELAY_MS = 10_000;

export class Follower {
  connected = false;
  #directory;
  #settings;
  /** Where the reading stands. */
  #cursor = 'start';
  /** @type {{before: string, due: number} | undefined} REP-7: the first deferred record's place, and the earliest time. */
  #deferred;
  /** The clock, when it was last looked at. */
  #now = 0;
  #failures = 0;
  #isSelf = false;

  /**
   * @param {Directory} directory
   * @param {string} url The peer's base URL.
   */
  constructor(directory, url) {
    this.url = url;
    this.#directory = directory;
    this.#settings = JSON.stringify(directory.settings);
    const bookmark = directory.store.bookmarks.get(url);
    if (bookmark?.settings === this.#settings) {
      this.#cursor = bookmark.cursor; // REP-6, REP-8
      this.#now = bookmark.now;
    }
    this.#rewind();
    this.#save();
  }

  /** REP-9: follows the peer for as long as the relay runs. */
  async run() {
    while (!this.#isSelf) {
      const reason = await this.#session();
      this.connected = false;
      console.error(`peer ${this.url}: ${reason}`);
      await sleep(Math.random() * Math.min(MAX_DELAY_MS, 250 * 2 ** this.#failures++));
    }
  }

  /** @returns {Promise<unknown>} Why the connection ended. */
  #session() {
    const address = `${this.url.replace(/\/+$/, '')}/v1/ws`;
    const socket = new WebSocket(address, { maxPayload: MAX_FEED_BYTES, perMessageDeflate: false });
    let id = 0;
    let heard = performance.now();
    const subscribe = () => socket.send(write({ id: ++id, type: 'subscribe', cursor: this.#cursor }));

    return new Promise((resolve) => {
      /** @param {unknown} reason */
      const end = (reason) => {
        clearInterval(upkeep);
        socket.removeAllListeners('message').terminate();
        resolve(reason);
      };
      const upkeep = setInterval(() => {
        if (performance.now() - heard > SILENCE_MS) end('it is silent');
        else if (this.#rewind() && socket.readyState === WebSocket.OPEN) subscribe();
      }, 1000);
      socket.on('open', subscribe).on('error', end).on('close', () => end('it closed the connection'));
      socket.on('message', (/** @type {Buffer} */ data) => {
        heard = performance.now();
        try {
          this.#receive(data, id);
        } catch (error) {
          end(error); // REP-10
        }
      });
    });
  }

  /**
   * @param {Uint8Array} data
   * @param {number} id The current subscription's.
   */
  #receive(data, id) {
    const reply = readReply(parse(data));
    if (reply.id !== id && reply.id !== 0) return; // The tail of an earlier subscription.
    if (reply.type !== 'feed') throw new Error('it ended the subscription');
    this.#isSelf = reply.epoch === this.#directory.store.epoch; // REP-11
    if (this.#isSelf) throw new Error('it is this relay');
    this.connected = true;
    for (const event of reply.events) this.#take(event);
    this.#cursor = reply.cursor;
    this.#save();
    this.#failures = 0;
  }

  /** @param {FeedEvent} event */
  #take({ record, cursor }) {
    const { status, now = 0, toleranceSeconds = 0 } = this.#directory.publish(record, null); // REP-1
    if (status === 'unavailable') throw new Error('its records cannot be stored'); // REP-6
    if (status === 'bad_timestamp' && record.timestamp > now && verify(record)) {
      const due = record.timestamp - toleranceSeconds + 1;
      this.#deferred = { before: this.#deferred?.before ?? this.#cursor, due: Math.min(due, this.#deferred?.due ?? due) };
    }
    this.#cursor = cursor;
  }

  /** REP-7 and REP-8: moves the cursor back if there is reason to, and says whether it did. */
  #rewind() {
    const [before, now] = [this.#now, this.#directory.clock()];
    this.#now = now;
    if (now < before) this.#cursor = 'start';
    else if (this.#deferred && now >= this.#deferred.due) this.#cursor = this.#deferred.before;
    else return false;
    this.#deferred = undefined;
    return true;
  }

  /** REP-6. */
  #save() {
    const { store } = this.#directory;
    const bookmark = { peer: this.url, cursor: this.#deferred?.before ?? this.#cursor, settings: this.#settings, now: this.#now };
    const saved = store.bookmarks.get(this.url);
    if (saved?.cursor !== bookmark.cursor || saved.settings !== bookmark.settings) store.commit({ bookmark });
  }
}
