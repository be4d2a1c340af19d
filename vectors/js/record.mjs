// Section 1: digests and signatures.
import { Buffer } from 'node:buffer';
import * as crypto from 'node:crypto';

/**
 * @typedef {object} SignedRecord
 * @property {Uint8Array} authorPubkey
 * @property {number} timestamp
 * @property {Uint8Array} payload
 * @property {Uint8Array} signature
 */

// node:crypto takes keys in DER, which is a fixed prefix and then the raw key (RFC 8410).
const PUBLIC_PREFIX = Buffer.from('302a300506032b6570032100', 'hex');
const PRIVATE_PREFIX = Buffer.from('302e020100300506032b657004220420', 'hex');

const FIELD_PRIME = 2n ** 255n - 19n;
const SMALL_ORDER = new Set([
  '0000000000000000000000000000000000000000000000000000000000000000',
  '0100000000000000000000000000000000000000000000000000000000000000',
  '26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05',
  'c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a',
  'ecffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f',
]);

/** @param {Uint8Array} bytes */
export const toHex = (bytes) => Buffer.from(bytes).toString('hex');

/**
 * REC-2.
 * @param {Omit<SignedRecord, 'signature'>} record
 */
export function digest({ authorPubkey, timestamp, payload }) {
  const time = Buffer.alloc(8);
  time.writeBigUInt64LE(BigInt(timestamp));
  return crypto.createHash('sha256').update(authorPubkey).update(time).update(payload).digest();
}

/**
 * REC-3.
 * @param {Uint8Array} seed
 * @param {number} timestamp
 * @param {Uint8Array} payload
 * @returns {SignedRecord}
 */
export function sign(seed, timestamp, payload) {
  if (seed.length !== 32) throw new Error('a seed must be 32 bytes');
  const key = crypto.createPrivateKey({ key: Buffer.concat([PRIVATE_PREFIX, seed]), format: 'der', type: 'pkcs8' });
  const authorPubkey = crypto.createPublicKey(key).export({ format: 'der', type: 'spki' }).subarray(PUBLIC_PREFIX.length);
  const unsigned = { authorPubkey, timestamp, payload };
  return { ...unsigned, signature: crypto.sign(null, digest(unsigned), key) };
}

/**
 * REC-4: whether an encoded point is of small order or not canonical.
 * @param {Uint8Array} point
 */
function isForbidden(point) {
  const y = Buffer.from(point);
  y[31] &= 0x7f;
  return SMALL_ORDER.has(toHex(y)) || BigInt(`0x${toHex(y.reverse())}`) >= FIELD_PRIME;
}

/**
 * OpenSSL checks REC-5's cofactorless equation and the range of S, but not REC-4.
 * @param {SignedRecord} record
 */
export function verify(record) {
  const { authorPubkey, signature } = record;
  if (authorPubkey.length !== 32 || signature.length !== 64) return false;
  if (isForbidden(authorPubkey) || isForbidden(signature.subarray(0, 32))) return false;
  const key = crypto.createPublicKey({ key: Buffer.concat([PUBLIC_PREFIX, authorPubkey]), format: 'der', type: 'spki' });
  return crypto.verify(null, digest(record), key, signature);
}
