// What the routes of a running relay share: the directory, the limits and the live subscriptions.
import { clearInterval, setImmediate, setInterval } from 'node:timers';

/** @import { Directory } from './directory.mjs' */
/** @import { Follower } from './follower.mjs' */
/** @import { Sources } from './source.mjs' */

const HEARTBEAT_MS = 10_000; // SUB-4

/** LIM-2. A connection has one request or subscription at a time, so these bound all three. */
export const LIMITS = { maxConnections: 1024, maxConnectionsPerSource: 128 };

/**
 * The far end of a subscription.
 * @typedef {object} Outlet
 * @property {() => Promise<unknown> | undefined} push Sends the next records, if there are any,
 *   and settles when they have left.
 * @property {() => Promise<unknown>} beat Sends a sign of life.
 */

export class Relay {
  /** @type {Set<() => void>} Wakes each subscription. */
  #subscriptions = new Set();
  /** @type {Map<string, number>} */
  #connections = new Map();

  /**
   * @param {Directory} directory
   * @param {Sources} sources
   * @param {Follower[]} followers
   */
  constructor(directory, sources, followers) {
    this.directory = directory;
    this.sources = sources;
    this.followers = followers;
    directory.onStored = () => this.#subscriptions.forEach((wake) => wake());
  }

  /**
   * LIM-2: counts a request or a WebSocket against its source until it closes.
   * @param {string} source
   * @param {NodeJS.EventEmitter} holder
   * @returns {boolean} Whether there was room.
   */
  admit(source, holder) {
    const count = this.#connections.get(source) ?? 0;
    if (count >= LIMITS.maxConnectionsPerSource) return false;
    this.#connections.set(source, count + 1);
    holder.once('close', () => {
      const left = (this.#connections.get(source) ?? 0) - 1;
      if (left > 0) this.#connections.set(source, left);
      else this.#connections.delete(source);
    });
    return true;
  }

  /**
   * SUB-2. One message is on its way at a time, so a reader that stalls costs no memory (LIM-3).
   * @param {Outlet} outlet
   * @returns {() => void} Ends the subscription.
   */
  attach(outlet) {
    let busy = false;
    let beatDue = false;
    const drain = async () => {
      while (this.#subscriptions.has(wake)) {
        const sent = outlet.push() ?? (beatDue ? outlet.beat() : undefined);
        if (!sent) break;
        beatDue = false;
        await sent;
      }
      busy = false;
    };
    const wake = () => {
      if (busy) return;
      busy = true;
      setImmediate(drain);
    };
    const heart = setInterval(() => {
      beatDue = true;
      wake();
    }, HEARTBEAT_MS);
    this.#subscriptions.add(wake);
    wake();
    return () => {
      clearInterval(heart);
      this.#subscriptions.delete(wake);
    };
  }

  /** HTTP-5. */
  status() {
    const { settings, totals, store, clock } = this.directory;
    if (!settings.enabled) return null;
    return {
      ...settings,
      ...totals,
      now: clock(),
      entries: store.entries.size,
      attachedChannels: this.#subscriptions.size,
      peers: this.followers.map(({ url, connected }) => ({ url, connected })),
      limits: LIMITS,
    };
  }
}
