// Plays the JavaScript side for the Go tests in harness: a loopback DHT, and
// parties built on the real protomux and compact-encoding. It reads one JSON
// request a line, and writes one JSON answer a line. Bytes are hex.

import { createInterface } from 'node:readline'
import { Duplex } from 'node:stream'
import c from 'compact-encoding'
import createTestnet from 'hyperdht/testnet.js'
import Hyperswarm from 'hyperswarm'
import Protomux from 'protomux'
import WebSocket from 'ws'
import { encodings, protocol } from './messages.js'

const hex = (text) => Buffer.from(text, 'hex')

// A queue whose take waits for something to be put.
function mailbox () {
  const items = []
  const takers = []
  return {
    put: (item) => (takers.length > 0 ? takers.shift()(item) : items.push(item)),
    take: () => (items.length > 0 ? items.shift() : new Promise((resolve) => takers.push(resolve)))
  }
}

function socketStream (url) {
  const socket = new WebSocket(url)
  const stream = new Duplex({
    objectMode: true,
    read () {},
    write (frame, _, done) {
      if (socket.readyState === WebSocket.CONNECTING) socket.once('open', () => socket.send(frame, done))
      else socket.send(frame, done)
    },
    destroy (error, done) {
      socket.terminate()
      done(error)
    }
  })
  socket.on('message', (frame) => stream.push(frame))
  socket.on('error', (error) => stream.destroy(error))
  socket.on('close', () => stream.destroy())
  return stream
}

// A party is one end of one connection at a time. Its events are the messages
// that it gets, and the opening and closing of its channel.
class Party {
  events = mailbox()

  // busy opens other protocols first, in one batch, as a whole HiveRelay relay does.
  attach (stream, { late, busy }) {
    this.mux = Protomux.from(stream)
    if (late) return new Promise((resolve) => stream.once('data', () => setImmediate(resolve))).then(() => this.open())
    if (!busy) return this.open()
    this.mux.cork()
    for (const name of ['hypercore/alpha', 'another']) {
      const channel = this.mux.createChannel({ protocol: name, id: Buffer.alloc(32, 1), messages: [{ encoding: c.string }] })
      channel.open()
      channel.messages[0].send('in flight')
    }
    this.open()
    this.mux.uncork()
  }

  open () {
    this.channel = this.mux.createChannel({
      protocol,
      messages: encodings.map((encoding, type) => ({ encoding, onmessage: (m) => this.events.put({ type, ...m }) })),
      onopen: () => this.events.put({ event: 'open' }),
      onclose: () => this.events.put({ event: 'close' })
    })
    this.channel.open()
  }
}

const parties = new Map()
const party = (name) => parties.get(name) ?? parties.set(name, new Party()).get(name)
let testnet

const operations = {
  async testnet () {
    testnet = await createTestnet(3, { host: '127.0.0.1' })
    return { bootstrap: `127.0.0.1:${testnet.bootstrap[0].port}` }
  },
  async socket (request) {
    await party(request.name).attach(socketStream(request.url), request)
  },
  async swarm (request) {
    const p = party(request.name)
    // Between two firewalled nodes of one host, HyperDHT races a local shortcut
    // against hole punching, and a lost race costs a time-out.
    const dht = testnet.createNode({ firewalled: false })
    await dht.fullyBootstrapped()
    p.swarm = new Hyperswarm({ dht, seed: hex(request.seed) })
    p.swarm.on('connection', (stream) => p.attach(stream, request))
    if (request.dial) p.swarm.joinPeer(hex(request.dial))
    else if (request.topic) p.swarm.join(hex(request.topic), { server: false })
    else await p.swarm.listen()
  },
  send ({ name, messages }) {
    const { channel } = party(name)
    if (messages.length > 1) channel.cork()
    for (const message of messages) channel.messages[message.type].send(message)
    if (messages.length > 1) channel.uncork()
  },
  next: ({ name }) => party(name).events.take(),
  reopen ({ name }) {
    party(name).channel.close()
    party(name).open()
  },
  async leave ({ name }) {
    await party(name).swarm.destroy()
  },
  // recode reads a message's body, and writes what it read.
  recode ({ type, body }) {
    const message = c.decode(encodings[type], hex(body))
    return { type, ...message, body: c.encode(encodings[type], message).toString('hex') }
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line)
  let answer
  try {
    answer = (await operations[request.op](request)) ?? {}
  } catch (error) {
    answer = { error: error.stack }
  }
  console.log(JSON.stringify(answer))
}
process.exit(0)
