// Section 8: a strict CBOR reader. `parse` checks what holds at any depth. The `as` functions
// check the rest, and are called only on defined members, so ignored values stay unjudged.
import { TextDecoder } from 'node:util';
import { Tokenizer, Type } from 'cborg';

/** Input that a reader must refuse. */
export class Malformed extends Error {}

/**
 * @typedef {{kind: 'integer', value: bigint}
 *   | {kind: 'bytes', value: Uint8Array}
 *   | {kind: 'text', value: Uint8Array}
 *   | {kind: 'boolean', value: boolean}
 *   | {kind: 'array', value: Item[]}
 *   | {kind: 'map', value: [Item, Item][]}
 *   | {kind: 'other'}} Item
 */

const MAX_DEPTH = 16;
const TOKENS = { allowIndefinite: false, allowBigInt: true, retainStringBytes: true };
const UTF8 = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });

/**
 * ENC-3: exactly one well-formed item, with no tags, indefinite lengths or deep nesting.
 * @param {Uint8Array} data
 * @returns {Item}
 */
export function parse(data) {
  let offset = 0;

  // Unassigned simple values are well-formed (RFC 8949, section 3.3), but cborg refuses them.
  function skipSimpleValue() {
    const head = data[offset];
    if (head >= 0xe0 && head <= 0xf3) offset += 1;
    else if (head === 0xf8 && data[offset + 1] >= 32) offset += 2;
    else return false;
    return true;
  }

  function nextToken() {
    if (offset >= data.length) throw new Malformed('the data ends early');
    try {
      const tokenizer = new Tokenizer(data.subarray(offset), TOKENS);
      const token = tokenizer.next();
      offset += tokenizer.pos();
      return token;
    } catch (cause) {
      throw new Malformed('not well-formed CBOR of definite length', { cause });
    }
  }

  /**
   * @param {number} depth How many arrays and maps enclose the item.
   * @returns {Item}
   */
  function nextItem(depth) {
    if (skipSimpleValue()) return { kind: 'other' };
    const { type, value, byteValue } = nextToken();
    switch (type) {
      case Type.uint:
      case Type.negint:
        return { kind: 'integer', value: BigInt(value) };
      case Type.bytes:
        return { kind: 'bytes', value };
      case Type.string:
        return { kind: 'text', value: byteValue ?? new Uint8Array() };
      case Type.true:
      case Type.false:
        return { kind: 'boolean', value };
      case Type.array:
        return { kind: 'array', value: contents(value, depth, () => nextItem(depth + 1)) };
      case Type.map:
        return { kind: 'map', value: contents(value, depth, () => [nextItem(depth + 1), nextItem(depth + 1)]) };
      case Type.tag:
        throw new Malformed('tags are not allowed');
      default:
        return { kind: 'other' };
    }
  }

  /**
   * @template T
   * @param {number} length
   * @param {number} depth
   * @param {() => T} next
   */
  function contents(length, depth, next) {
    if (depth >= MAX_DEPTH) throw new Malformed('nested too deeply');
    if (length > data.length - offset) throw new Malformed('the data ends early');
    return Array.from({ length }, next);
  }

  const item = nextItem(0);
  if (offset !== data.length) throw new Malformed('bytes follow the item');
  return item;
}

/** @param {Uint8Array} bytes */
export function decodeUtf8(bytes) {
  try {
    return UTF8.decode(bytes);
  } catch (cause) {
    throw new Malformed('not valid UTF-8', { cause });
  }
}

/**
 * ENC-2, ENC-3: a defined map. Keys are compared by value, whatever their width.
 * @param {Item | undefined} item
 * @returns {Map<string | bigint, Item>}
 */
export function asMap(item) {
  if (item?.kind !== 'map') throw new Malformed('expected a map');
  const members = new Map();
  for (const [key, value] of item.value) {
    const name = key.kind === 'integer' ? key.value : asText(key);
    if (members.has(name)) throw new Malformed('a key is repeated');
    members.set(name, value);
  }
  return members;
}

// ENC-4. A missing member is `undefined`, and so is of the wrong type for all of these.

/** @param {Item | undefined} item */
export function asInteger(item, min = 0) {
  if (item?.kind !== 'integer' || item.value < min || item.value > Number.MAX_SAFE_INTEGER) {
    throw new Malformed(`expected an integer from ${min} to 2^53-1`);
  }
  return Number(item.value);
}

/**
 * @param {Item | undefined} item
 * @param {number} [length]
 */
export function asBytes(item, length) {
  if (item?.kind !== 'bytes') throw new Malformed('expected bytes');
  if (length !== undefined && item.value.length !== length) throw new Malformed(`expected ${length} bytes`);
  return item.value;
}

/** @param {Item | undefined} item */
export function asText(item) {
  if (item?.kind !== 'text') throw new Malformed('expected text');
  return decodeUtf8(item.value);
}

/** @param {Item | undefined} item */
export function asBoolean(item) {
  if (item?.kind !== 'boolean') throw new Malformed('expected a boolean');
  return item.value;
}

/** @param {Item | undefined} item */
export function asArray(item) {
  if (item?.kind !== 'array') throw new Malformed('expected an array');
  return item.value;
}
