// Annex A: the conformance adapter. One JSON request a line in, one JSON answer a line out.
import { Buffer } from 'node:buffer';
import { stdin, stdout } from 'node:process';
import { createInterface } from 'node:readline';
import { Malformed, parse } from './cbor.mjs';
import { Connection, replicate } from './connection.mjs';
import { Directory } from './directory.mjs';
import { readJsonRecord } from './json.mjs';
import { readRecord, readReply, readRequest, write } from './messages.mjs';
import { digest, sign, toHex, verify } from './record.mjs';
import { Store } from './store.mjs';

/** @import { Settings } from './settings.mjs' */
/** @import { Change } from './store.mjs' */

let now = 0;
/** @type {Directory | undefined} */
let directory;
/** @type {Change[]} */
let backup = [];
/** @type {Map<string, Connection>} */
const connections = new Map();

/** @param {string} hex */
const fromHex = (hex) => Buffer.from(hex, 'hex');

/**
 * @param {Settings} settings
 * @param {Store} store
 */
function start(settings, store) {
  directory = new Directory(settings, store, () => now);
  connections.clear();
}

function running() {
  if (!directory) throw new Error('reset must come first');
  return directory;
}

/** @param {string} name */
function connection(name) {
  const found = connections.get(name) ?? new Connection(running());
  connections.set(name, found);
  return found;
}

/**
 * @param {string} kind
 * @param {Uint8Array} bytes
 */
function readAs(kind, bytes) {
  switch (kind) {
    case 'request':
      return readRequest(parse(bytes));
    case 'reply':
      return readReply(parse(bytes));
    case 'record':
      return readRecord(parse(bytes));
    case 'record-json':
      return readJsonRecord(bytes);
    default:
      throw new Error(`unknown kind: ${kind}`);
  }
}

/**
 * @param {Record<string, any>} request
 * @returns {object}
 */
function answer(request) {
  switch (request.op) {
    case 'features':
      return { features: [] };
    case 'reset':
      now = request.now;
      start(request.settings, new Store());
      return {};
    case 'clock':
      now = request.now;
      return {};
    case 'send':
      return { reply: toHex(connection(request.connection).receive(fromHex(request.bytes), request.source)) };
    case 'poll': {
      const messages = [];
      for (let message; (message = connection(request.connection).next()); ) messages.push(toHex(message));
      return { messages };
    }
    case 'replicate':
      return { status: replicate(running(), fromHex(request.bytes)).status };
    case 'sweep':
      running().sweep();
      return {};
    case 'restart':
      start(request.settings, running().store);
      return {};
    case 'backup':
      backup = running().store.history();
      return {};
    case 'restore':
      start(request.settings, new Store(backup));
      return {};
    case 'sign': {
      const record = sign(fromHex(request.seed), request.timestamp, fromHex(request.payload));
      return { authorPubkey: toHex(record.authorPubkey), signature: toHex(record.signature) };
    }
    case 'verify': {
      const record = {
        authorPubkey: fromHex(request.authorPubkey),
        timestamp: request.timestamp,
        payload: fromHex(request.payload),
        signature: fromHex(request.signature),
      };
      return { digest: toHex(digest(record)), valid: verify(record) };
    }
    case 'recode':
      try {
        return { bytes: toHex(write(readAs(request.kind, fromHex(request.bytes)))) };
      } catch (error) {
        if (error instanceof Malformed) return { malformed: true };
        throw error;
      }
    default:
      throw new Error(`unknown op: ${request.op}`);
  }
}

for await (const line of createInterface({ input: stdin, crlfDelay: Infinity })) {
  let reply;
  try {
    reply = answer(JSON.parse(line));
  } catch (error) {
    reply = { error: error instanceof Error ? error.message : String(error) };
  }
  stdout.write(`${JSON.stringify(reply)}\n`);
}
