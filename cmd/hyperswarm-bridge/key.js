// The bridge's key: its name on the DHT, and its proof to the relay.

import { createPrivateKey, createPublicKey, randomBytes, sign } from 'node:crypto'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'

// What precedes an Ed25519 seed in PKCS #8 (RFC 8410).
const seedPrefix = Buffer.from('302e020100300506032b657004220420', 'hex')

// SPEC.md, HR-18. With a key behind it, it is too long to pass for a record's digest.
const statement = Buffer.from('signeddir hyperswarm remote key\n')

/**
 * @typedef {object} Key
 * @property {Buffer} seed
 * @property {Buffer} publicKey
 * @property {(remote: Buffer) => string} vouch gives the Hyperswarm-Remote header for a remote key
 */

/**
 * Reads a key file, and makes it first if there is none. It never overwrites one.
 * @param {string} file
 * @returns {Key}
 */
export function loadKey (file) {
  let content
  try {
    if (!existsSync(file)) writeFileSync(file, randomBytes(32).toString('hex') + '\n', { flag: 'wx', mode: 0o600, flush: true })
    content = readFileSync(file)
  } catch (error) {
    throw new Error(`key file ${file}: ${/** @type {Error} */ (error).message}`, { cause: error })
  }
  const encoding = content[0] === 0xff ? 'utf-16le' : content[0] === 0xfe ? 'utf-16be' : 'utf-8'
  const text = new TextDecoder(encoding).decode(content).trim()
  if (!/^[0-9a-f]{64}$/i.test(text)) throw new Error(`key file ${file}: it must hold a 32-byte seed as 64 hex digits, and nothing else`)

  const seed = Buffer.from(text, 'hex')
  const privateKey = createPrivateKey({ key: Buffer.concat([seedPrefix, seed]), format: 'der', type: 'pkcs8' })
  return {
    seed,
    publicKey: createPublicKey(privateKey).export({ format: 'der', type: 'spki' }).subarray(-32),
    vouch: (remote) => `${remote.toString('hex')} ${sign(null, Buffer.concat([statement, remote]), privateKey).toString('hex')}`
  }
}
