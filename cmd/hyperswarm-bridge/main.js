#!/usr/bin/env node
// Carries Hyperswarm connections to a signeddir relay. See docs/hiverelay.md.

import DHT from 'hyperdht'
import Hyperswarm from 'hyperswarm'
import { loadKey } from './key.js'
import { parseOptions, usage, UsageError } from './options.js'
import { Pipes } from './pipes.js'

/** @param {string} line */
function log (line) {
  console.error(`${new Date().toISOString()} ${line}`)
}

/** @param {string[]} args */
async function main (args) {
  const options = parseOptions(args)
  if (options === null) return console.log(usage)
  const key = loadKey(options.keyFile)
  if (options.printKey) return console.log(key.publicKey.toString('hex'))

  const dht = new DHT({ bootstrap: options.bootstrap, host: options.host, port: options.port })
  // Hyperswarm's last delay is ten minutes, too long to be without a relay of the fleet.
  const swarm = new Hyperswarm({ dht, seed: key.seed, backoffs: [1000, 5000, 15000, 30000] })
  const pipes = new Pipes({ relay: options.relay, vouch: key.vouch, maxConnections: options.maxConnections, exempt: options.dial, log })
  swarm.on('connection', (stream) => pipes.add(stream))

  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.once(signal, () => {
      pipes.close()
      setTimeout(() => process.exit(0), 5000) // Withdrawing from an unreachable DHT takes longer.
      swarm.destroy().finally(() => process.exit(0))
    })
  }

  await swarm.listen()
  for (const remote of options.dial) swarm.joinPeer(remote)
  await Promise.all(options.topics.map((topic) => swarm.join(topic).flushed()))
  if (dht.toArray().length === 0) log('no DHT node has answered: check --bootstrap, and that UDP can get out')
  log(`listening, and piping to ${options.relay.origin}${options.relay.pathname}`)
  console.log(key.publicKey.toString('hex'))
}

main(process.argv.slice(2)).catch((error) => {
  console.error(`hyperswarm-bridge: ${error.message}`)
  if (error instanceof UsageError) console.error('Run it with --help for the flags.')
  process.exit(error instanceof UsageError ? 2 : 1)
})
