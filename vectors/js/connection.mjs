// Section 9 without the socket: bytes in, bytes out, and at most one subscription.
import { Malformed, parse } from './cbor.mjs';
import { readRecord, readRequest, readRequestId, write } from './messages.mjs';

/** @import { Directory } from './directory.mjs' */
/** @import { Reply, Request, Result } from './messages.mjs' */

export const MAX_MESSAGE_BYTES = 131072;
const DEFAULT_LIMIT = 500;
const MAX_LIMIT = 1000;

/** @type {Result} */
export const DISABLED = { status: 'disabled', message: 'the directory is disabled' };
/** @type {Result} */
export const TOO_LONG = { status: 'too_large', message: 'the message is too long' };

/**
 * The answer to what could not be read. `disabled` comes before `malformed` (PUB-1, READ-1).
 * @param {Directory} directory
 * @param {unknown} error
 * @returns {Result}
 */
export function refusal(directory, error) {
  if (!(error instanceof Malformed)) throw error;
  return directory.settings.enabled ? { status: 'malformed', message: error.message } : DISABLED;
}

/**
 * REP-1: judges a CBOR record from a peer.
 * @param {Directory} directory
 * @param {Uint8Array} bytes
 * @returns {Result}
 */
export function replicate(directory, bytes) {
  try {
    return directory.settings.enabled ? directory.publish(readRecord(parse(bytes)), null) : DISABLED;
  } catch (error) {
    return refusal(directory, error);
  }
}

/**
 * LIST-1 to LIST-3.
 * @param {Directory} directory
 * @param {{cursor?: string, since?: number, limit?: number}} query
 */
export function list(directory, { cursor = 'start', since = 0, limit = DEFAULT_LIMIT }) {
  const { store } = directory;
  const page = directory.read(store.positionOf(cursor), since, Math.min(limit, MAX_LIMIT));
  return { records: page.entries.map((entry) => entry.record), cursor: store.cursorAt(page.position), more: page.remaining > 0 };
}

export class Connection {
  /** @type {{id: number, position: number} | undefined} */
  subscription;
  #directory;

  /** @param {Directory} directory */
  constructor(directory) {
    this.#directory = directory;
  }

  /**
   * Answers one binary message.
   * @param {Uint8Array} bytes
   * @param {string} source
   */
  receive(bytes, source) {
    let id = 0; // WS-6
    try {
      const item = parse(bytes);
      id = readRequestId(item);
      return write({ id, ...this.#answer(readRequest(item), source) });
    } catch (error) {
      return write({ id, type: 'result', ...refusal(this.#directory, error) });
    }
  }

  /**
   * @param {Request & {id: number}} request
   * @param {string} source
   * @returns {Reply}
   */
  #answer(request, source) {
    const directory = this.#directory;
    const { store } = directory;
    if (!directory.settings.enabled) return { type: 'result', ...DISABLED }; // READ-1
    switch (request.type) {
      case 'publish':
        return { type: 'result', ...directory.publish(request.record, source) };
      case 'get':
        return { type: 'records', records: directory.get(request.authorPubkey) };
      case 'list':
        return { type: 'page', ...list(directory, request) };
      case 'subscribe': {
        const position = request.cursor ? store.positionOf(request.cursor) : store.end; // SUB-1
        this.subscription = { id: request.id, position }; // WS-5
        return this.#feed({ entries: [], position, remaining: directory.read(position, 0, 0).remaining });
      }
    }
  }

  /** SUB-2: the next `feed` that has events, if any. LIST-2's bounds keep it within WS-5's. */
  next() {
    const { subscription } = this;
    if (!subscription) return undefined; // SUB-3
    const page = this.#directory.read(subscription.position, 0, MAX_LIMIT);
    subscription.position = page.position;
    return page.entries.length > 0 ? write({ id: subscription.id, ...this.#feed(page) }) : undefined;
  }

  /** SUB-4: a `feed` without events, for a subscription that has caught up. */
  signOfLife() {
    const { id, position } = /** @type {{id: number, position: number}} */ (this.subscription);
    return write({ id, ...this.#feed({ entries: [], position, remaining: 0 }) });
  }

  /**
   * @param {ReturnType<Directory['read']>} page
   * @returns {Reply}
   */
  #feed(page) {
    const { store, clock } = this.#directory;
    return {
      type: 'feed',
      events: page.entries.map(({ position, record }) => ({ cursor: store.cursorAt(position), record })),
      cursor: store.cursorAt(page.position),
      behind: page.remaining,
      now: clock(),
      epoch: store.epoch,
    };
  }
}
