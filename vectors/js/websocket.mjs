// Section 9: a WebSocket in front of each Connection.
import { WebSocket, WebSocketServer } from 'ws';
import { Connection, MAX_MESSAGE_BYTES, TOO_LONG } from './connection.mjs';
import { write } from './messages.mjs';

/** @import { Buffer } from 'node:buffer' */
/** @import { IncomingMessage } from 'node:http' */
/** @import { Duplex } from 'node:stream' */
/** @import { Relay } from './relay.mjs' */

/** The library closes at once on a long message, and LIM-1 wants a result first. */
class Socket extends WebSocket {
  /**
   * @override
   * @param {number} [code]
   * @param {string | Buffer} [reason]
   */
  close(code, reason) {
    if (code === 1009 && this.readyState === WebSocket.OPEN) this.send(write({ id: 0, type: 'result', ...TOO_LONG }));
    super.close(code, reason);
  }
}

const upgrader = new WebSocketServer({
  noServer: true,
  maxPayload: MAX_MESSAGE_BYTES,
  handleProtocols: () => false,
  skipUTF8Validation: true, // Every text message is refused anyway.
  WebSocket: Socket,
});

/**
 * @param {Relay} relay
 * @param {IncomingMessage} request
 * @param {Duplex} stream
 * @param {Buffer} head
 */
export function upgrade(relay, request, stream, head) {
  /** @param {string} status */
  const refuse = (status) => stream.end(`HTTP/1.1 ${status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n`, () => stream.destroy());
  const source = relay.sources.of(request);
  stream.on('error', () => stream.destroy());
  if (request.url?.split('?')[0] !== '/v1/ws') refuse('404 Not Found');
  else if (!relay.admit(source, stream)) refuse('503 Service Unavailable');
  else upgrader.handleUpgrade(request, stream, head, (socket) => serve(relay, socket, source));
}

/**
 * @param {Relay} relay
 * @param {WebSocket} socket
 * @param {string} source
 */
function serve(relay, socket, source) {
  const connection = new Connection(relay.directory);
  /** @param {Uint8Array} message */
  const send = (message) => new Promise((sent) => socket.send(message, sent));
  /** @type {(() => void) | undefined} */
  let detach;
  /** @type {Uint8Array[]} */
  const waiting = [];

  // WS-4: one request at a time. The socket is not read while a reply is on its way (LIM-3).
  async function answerAll() {
    socket.pause();
    for (; waiting.length > 0 && socket.readyState === WebSocket.OPEN; waiting.shift()) {
      const before = connection.subscription;
      const sent = send(connection.receive(waiting[0], source));
      if (connection.subscription !== before) {
        detach?.(); // WS-5
        detach = relay.attach({
          push() {
            const message = connection.next();
            return message && send(message);
          },
          beat: () => send(connection.signOfLife()),
        });
      }
      await sent;
    }
    waiting.length = 0;
    socket.resume();
  }

  socket.on('message', (/** @type {Buffer} */ data, isBinary) => {
    // WS-6: a text message gets the answer that an empty one does.
    if (waiting.push(isBinary ? data : new Uint8Array()) === 1) answerAll();
  });
  socket.on('error', () => {}); // The library closes the socket; an unheard error would end the process.
  socket.on('close', () => detach?.());
}
