// The parts of untyped packages that the bridge uses.

declare module 'hyperdht' {
  export default class DHT {
    constructor (options: { bootstrap?: string[], host: string, port: number })
    static hash (data: Buffer): Buffer
    toArray (): { host: string, port: number }[]
  }
}

declare module 'hyperswarm' {
  import type DHT from 'hyperdht'

  export interface Connection {
    remotePublicKey: Buffer
    rawStream: { remoteHost: string, on (event: 'data', listener: (chunk: Buffer) => void): void }
    rawBytesRead: number
    opened: Promise<boolean>
    destroyed: boolean
    on (event: 'data', listener: (frame: Buffer) => void): void
    on (event: 'drain' | 'end' | 'close' | 'error', listener: () => void): void
    write (frame: Buffer): boolean
    end (): void
    destroy (): void
  }

  export default class Hyperswarm {
    constructor (options: { dht: DHT, seed: Buffer, backoffs: number[] })
    on (event: 'connection', listener: (stream: Connection) => void): void
    listen (): Promise<void>
    join (topic: Buffer): { flushed (): Promise<boolean> }
    joinPeer (publicKey: Buffer): void
    destroy (): Promise<void>
  }
}
