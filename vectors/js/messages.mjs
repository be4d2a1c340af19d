// Sections 8 and 9: records, requests and replies in CBOR. The readers leave out optional members
// that have their default value, so what they return can be written as it is.
import { encode } from 'cborg';
import { Malformed, asArray, asBoolean, asBytes, asInteger, asMap, asText } from './cbor.mjs';

/** @import { Item } from './cbor.mjs' */
/** @import { SignedRecord } from './record.mjs' */

/**
 * @typedef {{type: 'publish', record: SignedRecord}
 *   | {type: 'list', since?: number, cursor?: string, limit?: number}
 *   | {type: 'get', authorPubkey: Uint8Array}
 *   | {type: 'subscribe', cursor?: string}} Request
 */
/**
 * @typedef {object} Result
 * @property {string} status
 * @property {string} message
 * @property {number} [now]
 * @property {number} [toleranceSeconds]
 * @property {number} [heldTimestamp]
 * @property {number} [retryAfterSeconds]
 */
/** @typedef {{cursor: string, record: SignedRecord}} FeedEvent */
/**
 * @typedef {({type: 'result'} & Result)
 *   | {type: 'page', records: SignedRecord[], cursor: string, more: boolean}
 *   | {type: 'records', records: SignedRecord[], more?: true}
 *   | {type: 'feed', events: FeedEvent[], cursor: string, behind: number, now: number, epoch: string}} Reply
 */

/**
 * ENC-1. cborg sorts keys by length and then by bytes, which for text keys is the order required.
 * @param {SignedRecord | ((Request | Reply) & {id: number})} value
 */
export function write(value) {
  return encode(Object.fromEntries(Object.entries(value).filter(([, member]) => member !== undefined)));
}

/**
 * REC-1, ENC-5.
 * @param {Item | undefined} item
 * @returns {SignedRecord}
 */
export function readRecord(item) {
  const map = asMap(item);
  return {
    authorPubkey: asBytes(map.get('authorPubkey'), 32),
    timestamp: asInteger(map.get('timestamp'), 1),
    payload: asBytes(map.get('payload')),
    signature: asBytes(map.get('signature'), 64),
  };
}

/**
 * FEED-2.
 * @param {string} text
 */
export function checkCursor(text) {
  if (!/^[A-Za-z0-9._~-]{1,128}$/.test(text)) throw new Malformed('not a cursor');
  return text;
}

/** @param {Item | undefined} item */
const readCursor = (item) => checkCursor(asText(item));

/** @param {Item | undefined} item */
const optionalCursor = (item) => (item && asText(item) !== '' ? readCursor(item) : undefined);

/** @param {Item | undefined} item */
const optionalInteger = (item) => (item && asInteger(item)) || undefined;

/** @param {Item | undefined} item */
const optionalBoolean = (item) => (item && asBoolean(item)) || undefined;

/**
 * WS-1. The id is read by itself, because WS-6 needs it even if the rest is malformed.
 * @param {Item} item
 */
export const readRequestId = (item) => asInteger(asMap(item).get('id'), 1);

/**
 * WS-2.
 * @param {Item} item
 * @returns {Request & {id: number}}
 */
export function readRequest(item) {
  const map = asMap(item);
  const id = readRequestId(item);
  const type = asText(map.get('type'));
  switch (type) {
    case 'publish':
      return { id, type, record: readRecord(map.get('record')) };
    case 'list':
      return {
        id,
        type,
        since: optionalInteger(map.get('since')),
        cursor: optionalCursor(map.get('cursor')),
        limit: optionalInteger(map.get('limit')),
      };
    case 'get':
      return { id, type, authorPubkey: asBytes(map.get('authorPubkey'), 32) };
    case 'subscribe':
      return { id, type, cursor: optionalCursor(map.get('cursor')) };
    default:
      throw new Malformed('unknown type of request');
  }
}

/** @param {Item} item */
function readEvent(item) {
  const map = asMap(item);
  return { cursor: readCursor(map.get('cursor')), record: readRecord(map.get('record')) };
}

/**
 * WS-3.
 * @param {Item} item
 * @returns {Reply & {id: number}}
 */
export function readReply(item) {
  const map = asMap(item);
  const type = asText(map.get('type'));
  const id = asInteger(map.get('id'), type === 'result' ? 0 : 1); // WS-6
  switch (type) {
    case 'result': {
      const toleranceSeconds = optionalInteger(map.get('toleranceSeconds'));
      return {
        id,
        type,
        status: asText(map.get('status')),
        message: asText(map.get('message')),
        now: optionalInteger(map.get('now')) ?? (toleranceSeconds ? 0 : undefined),
        toleranceSeconds,
        heldTimestamp: optionalInteger(map.get('heldTimestamp')),
        retryAfterSeconds: optionalInteger(map.get('retryAfterSeconds')),
      };
    }
    case 'page':
      return {
        id,
        type,
        records: asArray(map.get('records')).map(readRecord),
        cursor: readCursor(map.get('cursor')),
        more: asBoolean(map.get('more')),
      };
    case 'records':
      return { id, type, records: asArray(map.get('records')).map(readRecord), more: optionalBoolean(map.get('more')) };
    case 'feed':
      return {
        id,
        type,
        events: asArray(map.get('events')).map(readEvent),
        cursor: readCursor(map.get('cursor')),
        behind: asInteger(map.get('behind')),
        now: asInteger(map.get('now')),
        epoch: readCursor(map.get('epoch')),
      };
    default:
      throw new Malformed('unknown type of reply');
  }
}
