// The bridge's own parts. The Go tests in harness run it whole, with a relay.

import assert from 'node:assert/strict'
import { once } from 'node:events'
import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { after, before, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import DHT from 'hyperdht'
import createTestnet from 'hyperdht/testnet.js'
import { WebSocketServer } from 'ws'
import { loadKey } from '../key.js'
import { parseOptions, UsageError } from '../options.js'
import { Pipes } from '../pipes.js'

const parse = (line) => parseOptions(line.split(' '))

test('only --public-dht leaves the choice of nodes to the library', () => {
  assert.throws(() => parse('--key k --discovery'), /no DHT is named/)
  assert.throws(() => parse('--key k --public-dht --bootstrap 127.0.0.1:1'), /not both/)
  assert.deepEqual(parse('--key k --bootstrap 127.0.0.1:1').bootstrap, ['127.0.0.1:1'])
  assert.deepEqual(parse('--key k --print-key').bootstrap, [])
  assert.equal(parse('--key k --public-dht').bootstrap, undefined)
})

test('a wrong flag is named', () => {
  const wrong = ['--dial ab', '--topic name', '--port 65536', '--port 1.5', '--host localhost', '--bootstrap host',
    '--bootstrap host:0', '--relay 127.0.0.1:8770', '--relay ftp://127.0.0.1', '--max-connections 0', '--unknown']
  for (const flag of wrong) {
    assert.throws(() => parse(`--key k --print-key ${flag}`), (e) => e instanceof UsageError && e.message.includes(flag.split(' ')[0]), flag)
  }
})

test("the relay's URL may have any of four schemes, and a path", () => {
  const routes = {
    'http://127.0.0.1:1': 'ws://127.0.0.1:1/hiverelay',
    'https://127.0.0.1/a/': 'wss://127.0.0.1/a/hiverelay',
    'ws://127.0.0.1:1/hiverelay': 'ws://127.0.0.1:1/hiverelay',
    'wss://[::1]:1': 'wss://[::1]:1/hiverelay'
  }
  for (const [base, route] of Object.entries(routes)) assert.equal(parse(`--key k --print-key --relay ${base}`).relay.href, route)
})

test('a key is made once, read as editors save it, and never overwritten', (t) => {
  const dir = mkdtempSync(join(tmpdir(), 'bridge'))
  t.after(() => rmSync(dir, { recursive: true }))
  const file = join(dir, 'key')
  const { seed, publicKey } = loadKey(file)
  assert.deepEqual(publicKey, DHT.keyPair(seed).publicKey)
  if (process.platform !== 'win32') assert.equal(statSync(file).mode & 0o777, 0o600)
  const text = `\ufeff${seed.toString('hex').toUpperCase()}\r\n`
  for (const content of [readFileSync(file), text, Buffer.from(text, 'utf16le'), Buffer.from(text, 'utf16le').swap16()]) {
    writeFileSync(file, content)
    assert.deepEqual(loadKey(file).seed, seed)
  }
  writeFileSync(file, 'secret')
  assert.throws(() => loadKey(file), (e) => e.message.includes('64 hex digits') && !e.message.includes('secret'))
  assert.equal(readFileSync(file, 'utf8'), 'secret')
})

let testnet
before(async () => { testnet = await createTestnet(3, { host: '127.0.0.1' }) })
after(() => testnet.destroy())

async function until (done) {
  while (!done()) await sleep(5)
}

// rig puts Pipes between the loopback DHT and a mock of the relay.
async function rig (t, settings) {
  const relay = new WebSocketServer({ host: '127.0.0.1', port: 0 })
  await once(relay, 'listening')
  const log = []
  const pipes = new Pipes({
    relay: new URL(`ws://127.0.0.1:${relay.address().port}`),
    vouch: (key) => key.toString('hex'),
    log: (line) => log.push(line),
    maxConnections: 8,
    ...settings
  })
  const server = testnet.createNode({ firewalled: false }).createServer((stream) => pipes.add(stream))
  await server.listen()
  t.after(() => {
    pipes.close()
    for (const socket of relay.clients) socket.terminate()
    relay.close()
  })
  const dial = () => testnet.createNode().connect(server.publicKey).on('error', () => {})
  const connect = async () => {
    const remote = dial()
    const [socket, request] = await once(relay, 'connection')
    await remote.opened
    return { remote, socket: socket.on('error', () => {}), request }
  }
  return { relay, pipes, log, dial, connect }
}

test('HR-17: the relay is told the remote address and key', async (t) => {
  const { remote, request } = await (await rig(t)).connect()
  assert.equal(request.headers['x-forwarded-for'], '127.0.0.1')
  assert.equal(request.headers['hyperswarm-remote'], remote.publicKey.toString('hex'))
})

test('frames that precede a hang-up arrive whole and in order, either way', async (t) => {
  const { relay, pipes, dial, connect } = await rig(t)
  const frames = [1, 300000, 2].map((size) => Buffer.alloc(size, size))

  const hasty = dial().resume()
  for (const frame of frames) hasty.write(frame)
  hasty.end()
  const [first] = await once(relay, 'connection')
  const up = []
  await once(first.on('message', (frame) => up.push(frame)), 'close')
  assert.deepEqual(up, frames)

  const { remote, socket } = await connect()
  for (const frame of [Buffer.alloc(0), ...frames]) socket.send(frame)
  socket.close()
  const down = []
  await once(remote.on('data', (frame) => down.push(frame)), 'end')
  remote.end()
  assert.deepEqual(down, frames)
  await until(() => pipes.open.size === 0)
  assert.equal(pipes.bytes, 0)
})

test('a relay that is faster than the remote is held back', async (t) => {
  const { pipes, connect, log } = await rig(t, { maxBytesEach: 1 << 20 })
  const { remote, socket } = await connect()
  let received = 0
  remote.on('data', () => received++)
  for (let i = 0; i < 128; i++) socket.send(Buffer.alloc(1 << 16))
  await until(() => received === 128 || pipes.open.size === 0)
  assert.deepEqual([received, log], [128, []])
})

test('a remote that takes nothing is dropped', async (t) => {
  const { pipes, connect } = await rig(t, { patience: 50 })
  const { socket } = await connect()
  for (const { stream } of pipes.open) stream.write = () => false
  socket.send(Buffer.alloc(1))
  await until(() => pipes.open.size === 0)
  assert.equal(pipes.bytes, 0)
})

for (const limit of ['maxBytesEach', 'maxBytes']) {
  test(`a remote that outruns the relay is dropped at ${limit}, and no other`, async (t) => {
    const { pipes, connect, log } = await rig(t, { [limit]: 1 << 20 })
    const calm = await connect()
    const { remote, socket } = await connect()
    socket.pause()
    while (pipes.open.size === 2) {
      remote.write(Buffer.alloc(1 << 18))
      await sleep(1)
    }
    remote.destroy()
    assert.match(log.join(), /bytes waiting/)
    calm.remote.write(Buffer.from('still here'))
    assert.equal(String((await once(calm.socket, 'message'))[0]), 'still here')
  })
}

test('a frame that is never finished counts', async (t) => {
  const { pipes, connect, log } = await rig(t, { maxBytesEach: 1 << 18 })
  const { remote, socket } = await connect()
  remote.write(Buffer.alloc(1))
  await once(socket, 'message')
  remote.rawStream.write(Buffer.alloc(1 << 20, 0xff)) // the start of the longest frame
  await until(() => pipes.open.size === 0)
  assert.match(log.join(), /bytes waiting/)
})

test('connections are limited, and one that the relay cannot take is ended', async (t) => {
  const { relay, pipes, connect, dial, log } = await rig(t, { maxConnections: 1 })
  const { socket, remote } = await connect()
  dial()
  await until(() => log.length === 1)
  assert.match(log[0], /--max-connections is 1/)
  relay.close()
  socket.terminate()
  await once(remote.resume(), 'end')
  remote.end()
  await until(() => pipes.open.size === 0)
  const refused = dial().on('error', () => {}).resume()
  await until(() => refused.destroyed) // although it never hangs up
  assert.match(log[1], /ECONNREFUSED/)
  assert.equal(pipes.open.size, 0)
})
