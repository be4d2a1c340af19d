// Section 10: the HTTP routes and server-sent events.
import { Buffer } from 'node:buffer';
import { URLSearchParams } from 'node:url';
import { encode } from 'cborg';
import { Malformed, parse } from './cbor.mjs';
import { DISABLED, MAX_MESSAGE_BYTES, TOO_LONG, list, refusal } from './connection.mjs';
import { jsonRecord, readJsonRecord } from './json.mjs';
import { checkCursor, readRecord } from './messages.mjs';

/** @import { IncomingMessage, ServerResponse } from 'node:http' */
/** @import { Result } from './messages.mjs' */
/** @import { SignedRecord } from './record.mjs' */
/** @import { Relay } from './relay.mjs' */

/** @type {Record<string, number>} Section 3. */
const CODES = {
  stored: 200, duplicate: 200, malformed: 400, bad_timestamp: 400, bad_signature: 400, stale: 409,
  too_large: 413, rate_limited: 429, disabled: 503, unavailable: 503, full: 507,
};
const CBOR = 'application/cbor';
const JSON_TYPE = 'application/json';

/** @param {string} header */
const mediaType = (header) => header.split(';')[0].trim().toLowerCase();

/**
 * HTTP-2: the weight that `Accept` gives a type, by its most specific range.
 * @param {string} accept
 * @param {string} type
 */
function weight(accept, type) {
  const ranges = accept.split(',');
  for (const name of [type, 'application/*', '*/*']) {
    const range = ranges.find((text) => mediaType(text) === name);
    if (range) return Number(/;\s*q=([0-9.]+)/i.exec(range)?.[1] ?? 1);
  }
  return 0;
}

/**
 * @param {ServerResponse} response
 * @param {number} code
 * @param {object & {records?: SignedRecord[]}} body
 */
function send(response, code, body) {
  const accept = response.req.headers.accept ?? '';
  const cbor = weight(accept, CBOR) > weight(accept, JSON_TYPE);
  response.writeHead(code, { 'Content-Type': cbor ? CBOR : JSON_TYPE, Vary: 'Accept' });
  response.end(cbor ? encode(body) : JSON.stringify({ ...body, records: body.records?.map(jsonRecord) }));
}

/**
 * @param {ServerResponse} response
 * @param {Result} result
 */
function sendResult(response, result) {
  if (result.retryAfterSeconds) response.setHeader('Retry-After', result.retryAfterSeconds); // HTTP-4
  send(response, CODES[result.status], result);
}

/**
 * LIM-1: what goes beyond the limit is read and dropped.
 * @param {IncomingMessage} request
 * @returns {Promise<Buffer | undefined>} Nothing, if the body is too long.
 */
function readBody(request) {
  return new Promise((resolve) => {
    /** @type {Buffer[]} */
    const chunks = [];
    let length = 0;
    request.on('data', (chunk) => {
      length += chunk.length;
      if (length > MAX_MESSAGE_BYTES) resolve(undefined);
      else chunks.push(chunk);
    });
    request.on('end', () => resolve(Buffer.concat(chunks)));
  });
}

/**
 * `Number` alone would take `1e3`, `0x10` and white space.
 * @param {string | null} text
 */
function integerParameter(text) {
  if (!text) return undefined;
  if (!/^[0-9]+$/.test(text) || !Number.isSafeInteger(Number(text))) throw new Malformed('expected decimal digits');
  return Number(text) || undefined;
}

/** @param {string | null} text */
const cursorParameter = (text) => (text ? checkCursor(text) : undefined);

/**
 * HTTP-3.
 * @param {Relay} relay
 * @param {ServerResponse} response
 * @param {string | undefined} cursor
 */
function streamEvents(relay, response, cursor) {
  const { directory } = relay;
  const { store } = directory;
  let position = cursor ? store.positionOf(cursor) : store.end;
  /** @param {string} text */
  const write = (text) => new Promise((sent) => response.write(text, sent));
  response.writeHead(200, { 'Content-Type': 'text/event-stream', 'Cache-Control': 'no-store' });
  response.write(`id: ${store.cursorAt(position)}\n\n`);
  const detach = relay.attach({
    push() {
      const page = directory.read(position, 0, 1000);
      position = page.position;
      const blocks = page.entries.map(
        (entry) => `id: ${store.cursorAt(entry.position)}\ndata: ${JSON.stringify(jsonRecord(entry.record))}\n\n`,
      );
      return blocks.length > 0 ? write(blocks.join('')) : undefined;
    },
    beat: () => write(':\n\n'),
  });
  response.once('close', detach);
}

/**
 * HTTP-1.
 * @param {Relay} relay
 * @param {IncomingMessage} request
 * @param {ServerResponse} response
 * @param {string} source
 */
async function route(relay, request, response, source) {
  const { directory } = relay;
  const [path, ...rest] = (request.url ?? '').split('?');
  const query = new URLSearchParams(rest.join('?'));
  const name = `${request.method} ${path}`;

  if (name === 'GET /status') {
    response.writeHead(200, { 'Content-Type': JSON_TYPE }).end(JSON.stringify({ signedDirectory: relay.status() }));
  } else if (name === 'GET /healthz') {
    response.writeHead(directory.settings.enabled ? 200 : 503).end();
  } else if (!directory.settings.enabled) {
    sendResult(response, DISABLED);
  } else if (name === 'POST /v1/records') {
    const body = await readBody(request);
    if (!body) return sendResult(response, TOO_LONG);
    const cbor = mediaType(request.headers['content-type'] ?? '') === CBOR;
    sendResult(response, directory.publish(cbor ? readRecord(parse(body)) : readJsonRecord(body), source));
  } else if (name === 'GET /v1/records') {
    const [since, limit] = [integerParameter(query.get('since')), integerParameter(query.get('limit'))];
    send(response, 200, list(directory, { since, limit, cursor: cursorParameter(query.get('cursor')) }));
  } else if (name.startsWith('GET /v1/records/')) {
    const key = path.slice('/v1/records/'.length);
    if (!/^[0-9a-f]{64}$/i.test(key)) throw new Malformed('expected a key of 64 hex digits');
    const records = directory.get(Buffer.from(key, 'hex'));
    send(response, records.length > 0 ? 200 : 404, { records });
  } else if (name === 'GET /v1/subscribe') {
    streamEvents(relay, response, cursorParameter(String(request.headers['last-event-id'] ?? '') || query.get('cursor')));
  } else {
    response.writeHead(404).end();
  }
}

/**
 * @param {Relay} relay
 * @param {IncomingMessage} request
 * @param {ServerResponse} response
 */
export async function handle(relay, request, response) {
  const source = relay.sources.of(request);
  response.setHeader('Access-Control-Allow-Origin', '*'); // HTTP-4
  if (request.method === 'OPTIONS') {
    response.writeHead(204, { 'Access-Control-Allow-Methods': 'GET, POST', 'Access-Control-Allow-Headers': '*' }).end();
  } else if (!relay.admit(source, response)) {
    response.setHeader('Connection', 'close');
    sendResult(response, { status: 'unavailable', message: 'too many connections from this source' });
  } else {
    await route(relay, request, response, source).catch((error) => sendResult(response, refusal(relay.directory, error)));
  }
}
