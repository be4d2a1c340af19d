// The command line.

import { isIPv4 } from 'node:net'
import { parseArgs } from 'node:util'
import DHT from 'hyperdht'

export const usage = `Usage: hyperswarm-bridge --key FILE (--bootstrap HOST:PORT... | --public-dht) [flags]

Lets HiveRelay's clients and relays reach a signeddir relay through Hyperswarm.
Prints its public key once it is listening.

  --key FILE             the bridge's key, a 32-byte seed in hex; made if absent
  --print-key            print the public key and exit, with no use of the network
  --relay URL            the relay's base URL (default http://127.0.0.1:8770)
  --bootstrap HOST:PORT  a node of the DHT to join; may be repeated
  --public-dht           join the public DHT
  --discovery            join HiveRelay's discovery topic
  --topic HEX            join this 32-byte topic; may be repeated
  --dial KEY             stay connected to this key; may be repeated
  --host ADDRESS         the IPv4 address to bind (default 0.0.0.0)
  --port PORT            the UDP port to prefer (default 49737)
  --max-connections N    drop connections beyond these (default 1024)
  --help                 print this`

/** A command line that is wrong, as opposed to a failure to carry it out. */
export class UsageError extends Error {}

/**
 * @typedef {object} Options
 * @property {string} keyFile
 * @property {boolean} printKey
 * @property {URL} relay the WebSocket to pipe to
 * @property {string[] | undefined} bootstrap undefined means the public nodes
 * @property {Buffer[]} topics
 * @property {Buffer[]} dial
 * @property {string} host
 * @property {number} port
 * @property {number} maxConnections
 */

/**
 * @param {string[]} args
 * @returns {Options | null} null if help is asked for
 */
export function parseOptions (args) {
  const flags = parseFlags(args)
  if (flags.help) return null
  if (!flags.key) throw new UsageError('--key FILE is needed')
  const { bootstrap = [], topic = [], dial = [], host = '0.0.0.0' } = flags
  if (flags['public-dht'] && bootstrap.length > 0) throw new UsageError('give --bootstrap or --public-dht, not both')
  if (!flags['public-dht'] && bootstrap.length === 0 && !flags['print-key']) {
    throw new UsageError('no DHT is named: give --bootstrap HOST:PORT, or --public-dht for the one that HiveRelay uses')
  }
  if (!isIPv4(host)) throw new UsageError(`--host must be an IPv4 address, not ${JSON.stringify(host)}`)
  const topics = topic.map((text) => bytes32('--topic', text))
  if (flags.discovery) topics.push(DHT.hash(Buffer.from('hiverelay-discovery-v1'))) // BLAKE2b-256
  return {
    keyFile: flags.key,
    printKey: flags['print-key'] ?? false,
    relay: relayRoute(flags.relay ?? 'http://127.0.0.1:8770'),
    bootstrap: flags['public-dht'] ? undefined : bootstrap.map(node),
    topics,
    dial: dial.map((text) => bytes32('--dial', text)),
    host,
    port: whole('--port', flags.port ?? '49737', 65535),
    maxConnections: whole('--max-connections', flags['max-connections'] ?? '1024', 1e6)
  }
}

/** @param {string[]} args */
function parseFlags (args) {
  try {
    return parseArgs({
      args,
      options: {
        key: { type: 'string' },
        'print-key': { type: 'boolean' },
        relay: { type: 'string' },
        bootstrap: { type: 'string', multiple: true },
        'public-dht': { type: 'boolean' },
        discovery: { type: 'boolean' },
        topic: { type: 'string', multiple: true },
        dial: { type: 'string', multiple: true },
        host: { type: 'string' },
        port: { type: 'string' },
        'max-connections': { type: 'string' },
        help: { type: 'boolean', short: 'h' }
      }
    }).values
  } catch (error) {
    throw new UsageError(/** @type {Error} */ (error).message)
  }
}

/**
 * @param {string} what
 * @param {string} text
 * @param {number} most
 */
function whole (what, text, most) {
  if (!/^\d+$/.test(text) || Number(text) < 1 || Number(text) > most) {
    throw new UsageError(`${what} must be a whole number from 1 to ${most}, not ${JSON.stringify(text)}`)
  }
  return Number(text)
}

/**
 * @param {string} flag
 * @param {string} text
 * @returns {Buffer}
 */
function bytes32 (flag, text) {
  if (!/^[0-9a-f]{64}$/i.test(text)) throw new UsageError(`${flag} must be 64 hex digits, not ${JSON.stringify(text)}`)
  return Buffer.from(text, 'hex')
}

/** @param {string} text */
function node (text) {
  const [, host, port] = /^([\w.@-]+):(\d+)$/.exec(text) ?? []
  if (!host) throw new UsageError(`--bootstrap must be HOST:PORT, not ${JSON.stringify(text)}`)
  return `${host}:${whole("--bootstrap's port", port, 65535)}`
}

/** @param {string} base */
function relayRoute (base) {
  const url = URL.canParse(base) ? new URL(base) : null
  if (url === null || !/^(http|ws)s?:$/.test(url.protocol) || url.search || url.hash) {
    throw new UsageError(`--relay must be a base URL such as http://127.0.0.1:8770, not ${JSON.stringify(base)}`)
  }
  url.protocol = url.protocol.replace('http', 'ws')
  url.pathname = url.pathname.replace(/(\/hiverelay)?\/*$/, '') + '/hiverelay'
  return url
}
