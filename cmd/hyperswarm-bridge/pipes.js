// Joins each Hyperswarm connection to a WebSocket of its own, frame for frame.
//
// A remote that reads slowly pauses its WebSocket, and so the relay. The other
// way there is nothing to pause: UDX acknowledges whatever arrives, read or not.
// So the bridge counts what it holds, and drops a connection that runs too far
// ahead of the relay.

import WebSocket from 'ws'

/** @typedef {import('hyperswarm').Connection} Connection */

const maxFrameBytes = 1 << 24 // of the encrypted stream
const frameCost = 512 // what a waiting frame takes in memory beside its bytes

/**
 * @typedef {object} Settings
 * @property {URL} relay
 * @property {(remote: Buffer) => string} vouch
 * @property {(line: string) => void} log
 * @property {number} maxConnections
 * @property {Buffer[]} [exempt] keys that are let in past maxConnections
 * @property {number} [maxBytes] held for all connections; past it, the one that holds most is dropped
 * @property {number} [maxBytesEach]
 * @property {number} [patience] milliseconds for the remote to take a frame, or to hang up
 */

export class Pipes {
  /** @type {Set<Pipe>} */
  open = new Set()
  bytes = 0
  #quietUntil = new Map()

  /** @param {Settings} settings */
  constructor (settings) {
    this.settings = { maxBytes: 256 << 20, maxBytesEach: 2 * maxFrameBytes, patience: 30000, ...settings }
  }

  /** @param {Connection} stream */
  add (stream) {
    stream.on('error', () => {}) // Remotes vanish all the time, and 'close' follows.
    const exempt = this.settings.exempt?.some((key) => key.equals(stream.remotePublicKey))
    if (exempt || this.open.size < this.settings.maxConnections) {
      this.open.add(new Pipe(this, stream))
    } else {
      this.report('full', `dropped a connection: --max-connections is ${this.settings.maxConnections}`)
      stream.destroy()
    }
  }

  close () {
    for (const pipe of this.open) pipe.destroy()
  }

  /**
   * Logs a kind of trouble at most once a minute, so that strangers cannot fill the log.
   * @param {string} kind
   * @param {string} line
   */
  report (kind, line) {
    if (performance.now() < (this.#quietUntil.get(kind) ?? 0)) return
    this.#quietUntil.set(kind, performance.now() + 60000)
    this.settings.log(line)
  }

  /**
   * Counts bytes that a pipe has taken on, or given up if negative.
   * @param {Pipe} pipe
   * @param {number} bytes
   */
  hold (pipe, bytes) {
    if (pipe.destroyed) return
    pipe.bytes += bytes
    this.bytes += bytes
    if (pipe.bytes > this.settings.maxBytesEach) this.#drop(pipe)
    while (this.bytes > this.settings.maxBytes && this.open.size > 0) {
      this.#drop([...this.open].reduce((a, b) => (b.bytes > a.bytes ? b : a)))
    }
  }

  /** @param {Pipe} pipe */
  #drop (pipe) {
    this.report('backlog', `dropped a connection with ${pipe.bytes} bytes waiting`)
    pipe.destroy()
  }
}

class Pipe {
  bytes = 0
  destroyed = false
  /** @type {Buffer[]} frames that came before the WebSocket opened */
  #early = []
  #opened = false
  #remoteEnded = false
  #unsent = 0 // bytes written to the remote since it last drained
  /** @type {NodeJS.Timeout | undefined} */
  #timer

  /**
   * @param {Pipes} pipes
   * @param {Connection} stream
   */
  constructor (pipes, stream) {
    this.pipes = pipes
    this.stream = stream
    this.socket = new WebSocket(pipes.settings.relay, {
      headers: {
        'X-Forwarded-For': stream.rawStream.remoteHost,
        'Hyperswarm-Remote': pipes.settings.vouch(stream.remotePublicKey)
      },
      handshakeTimeout: 10000,
      maxPayload: maxFrameBytes,
      perMessageDeflate: false
    })

    this.socket.on('upgrade', (response) => response.socket.setKeepAlive(true, 15000))
    this.socket.on('open', () => {
      this.#opened = true
      for (const frame of this.#early.splice(0)) this.#toRelay(frame)
      if (this.#remoteEnded) this.socket.close()
    })
    this.socket.on('message', (frame) => this.#toRemote(/** @type {Buffer} */ (frame)))
    this.socket.on('error', (error) => {
      if (!this.destroyed) pipes.report('relay', `the relay failed or refused a connection: ${error.message}`)
    })
    this.socket.on('close', () => {
      // One that the relay refused has nothing to deliver, and must not keep a place.
      if (stream.destroyed || !this.#opened) return this.destroy()
      stream.end() // behind the frames that are waiting
      this.#beImpatient()
    })

    stream.on('data', (frame) => {
      pipes.hold(this, frame.length + frameCost)
      if (this.socket.readyState === WebSocket.CONNECTING) this.#early.push(frame)
      else this.#toRelay(frame)
    })
    stream.on('drain', () => this.#drained())
    stream.on('end', () => this.#endSocket())
    stream.on('close', () => this.#endSocket())
    stream.opened.then((opened) => opened && this.#countUnfinishedFrames())
  }

  /** @param {Buffer} frame */
  #toRelay (frame) {
    const cost = frame.length + frameCost
    this.socket.send(frame, () => this.pipes.hold(this, -cost))
  }

  /** @param {Buffer} frame */
  #toRemote (frame) {
    // An empty frame is a sign of life, and the stream has its own.
    if (frame.length === 0 || this.stream.destroyed || this.stream.write(frame)) return
    if (this.#unsent === 0) {
      this.socket.pause()
      this.#beImpatient()
    }
    this.#unsent += frame.length
    this.pipes.hold(this, frame.length)
  }

  #drained () {
    this.pipes.hold(this, -this.#unsent)
    this.#unsent = 0
    if (this.socket.isPaused) this.socket.resume()
    if (this.socket.readyState === WebSocket.OPEN) clearTimeout(this.#timer)
  }

  // The stream gathers a frame out of sight, and a remote may never finish one.
  #countUnfinishedFrames () {
    let finished = this.stream.rawBytesRead
    let gathered = 0
    this.stream.rawStream.on('data', (chunk) => {
      const before = gathered
      gathered = this.stream.rawBytesRead === finished ? gathered + chunk.length : 0
      finished = this.stream.rawBytesRead
      this.pipes.hold(this, gathered - before)
    })
  }

  #endSocket () {
    if (this.socket.readyState === WebSocket.CLOSED) return this.stream.destroyed && this.destroy()
    this.#remoteEnded = true
    if (this.socket.isPaused) this.socket.resume()
    if (this.socket.readyState === WebSocket.OPEN) this.socket.close() // behind the frames that are waiting
    this.#beImpatient()
  }

  #beImpatient () {
    clearTimeout(this.#timer)
    if (!this.destroyed) this.#timer = setTimeout(() => this.destroy(), this.pipes.settings.patience)
  }

  destroy () {
    if (this.destroyed) return
    this.destroyed = true
    this.pipes.bytes -= this.bytes
    this.pipes.open.delete(this)
    clearTimeout(this.#timer)
    this.#early = []
    this.socket.terminate()
    this.stream.destroy()
  }
}
