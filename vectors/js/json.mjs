// ENC-6 and ENC-7: records in JSON.
import { Buffer } from 'node:buffer';
import { parseTree } from 'jsonc-parser';
import { Malformed, decodeUtf8 } from './cbor.mjs';
import { toHex } from './record.mjs';

/** @import { Node } from 'jsonc-parser' */
/** @import { SignedRecord } from './record.mjs' */

/**
 * JSON.parse judges the syntax, but hides repeated members and how a number was written.
 * A syntax tree shows both.
 * @param {string} text
 * @returns {Map<string, Node>}
 */
function readObject(text) {
  let root;
  try {
    JSON.parse(text);
    root = parseTree(text);
  } catch (cause) {
    throw new Malformed('not JSON', { cause });
  }
  if (root?.type !== 'object') throw new Malformed('expected an object');
  const members = new Map();
  for (const property of root.children ?? []) {
    const [key, value] = property.children ?? [];
    if (members.has(key.value)) throw new Malformed('a member is repeated');
    members.set(key.value, value);
  }
  return members;
}

/**
 * @param {Node | undefined} node
 * @returns {string}
 */
function asString(node) {
  if (node?.type !== 'string') throw new Malformed('expected a string');
  return node.value;
}

/**
 * @param {Node | undefined} node
 * @param {number} length
 */
function asHex(node, length) {
  const text = asString(node);
  if (text.length !== 2 * length || !/^[0-9a-f]*$/i.test(text)) throw new Malformed(`expected ${length} bytes in hex`);
  return Buffer.from(text, 'hex');
}

/**
 * Buffer.from skips what it does not understand, so the text is checked first.
 * @param {Node | undefined} node
 */
function asBase64(node) {
  const text = asString(node);
  const digits = text.replace(/={1,2}$/, '');
  const validLength = digits === text ? text.length % 4 !== 1 : text.length % 4 === 0;
  if (!validLength || !/^[A-Za-z0-9+/_-]*$/.test(digits)) throw new Malformed('expected base64');
  return Buffer.from(digits, 'base64');
}

/**
 * @param {Uint8Array} bytes
 * @returns {SignedRecord}
 */
export function readJsonRecord(bytes) {
  const text = decodeUtf8(bytes);
  const members = readObject(text);
  const time = members.get('timestamp');
  const written = time ? text.slice(time.offset, time.offset + time.length) : '';
  if (!/^[1-9][0-9]*$/.test(written) || !Number.isSafeInteger(Number(written))) {
    throw new Malformed('expected a timestamp from 1 to 2^53-1, in decimal digits');
  }
  return {
    authorPubkey: asHex(members.get('authorPubkey'), 32),
    timestamp: Number(written),
    payload: asBase64(members.get('payload')),
    signature: asHex(members.get('signature'), 64),
  };
}

/**
 * ENC-6: what `JSON.stringify` is to write for a record.
 * @param {SignedRecord} record
 */
export function jsonRecord({ authorPubkey, timestamp, payload, signature }) {
  return { authorPubkey: toHex(authorPubkey), timestamp, payload: Buffer.from(payload).toString('base64'), signature: toHex(signature) };
}
