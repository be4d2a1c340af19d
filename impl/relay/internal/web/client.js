// A client of the signed directory, for browsers and Node, that trusts no relay.
// It has no dependency, and needs WebCrypto with Ed25519, which a browser offers
// only on https and on localhost. Ids such as REC-4 name rules of SPEC.md.
//
//   const directory = new Directory(['https://a.example', 'https://b.example']);
//   await directory.publish(await importKey(secret), 'apples, 3 a kilo');
//   for (const offer of (await directory.list()).offers) console.log(payloadText(offer));

/**
 * A record in its JSON form (ENC-6).
 * @typedef {object} SignedRecord
 * @property {string} authorPubkey The author's key, in hex.
 * @property {number} timestamp Unix seconds.
 * @property {string} payload Base64. `payloadText` and `payloadBytes` decode it.
 * @property {string} signature Hex.
 */

/**
 * @typedef {object} Key
 * @property {string} author The public key, in hex.
 * @property {Parameters<typeof crypto.subtle.sign>[1]} secret
 */

/**
 * @typedef {object} Options
 * @property {(record: SignedRecord) => boolean | Promise<boolean>} [validate] Says whether a verified
 *   record is a real offer; throwing says no. One that is not still ends its author's older offers.
 * @property {number} [minRelays] How many relays must answer a read. The default is 1.
 * @property {number} [ttlSeconds] The greatest age to accept. The default is a day.
 * @property {number} [toleranceSeconds] How far ahead a timestamp may not be. The default is 60.
 * @property {number} [timeoutSeconds] How long any one answer may take. The default is 30.
 * @property {number} [patienceSeconds] How long a relay may be silent once enough others have
 *   answered. The default is 3.
 * @property {number} [maxListRecords] The most records that one relay's list may have: 2,000,000.
 * @property {number} [maxListBytes] The most bytes of payloads that it may have: 1 GiB.
 * @property {number} [maxListSeconds] How long it may take: 600.
 * @property {() => number} [now] The clock, in milliseconds. The default is `Date.now`.
 */

/**
 * Something that a relay sent and that is no offer. A forged one may be of any shape.
 * @typedef {{reason: 'forged', record: unknown}
 *   | {reason: 'expired' | 'ahead' | 'unasked' | 'invalid' | 'superseded', record: SignedRecord}} Drop
 */

/**
 * How one relay's answer differs from the merged records.
 * @typedef {object} Report
 * @property {string} relay
 * @property {Error} [error] Why its answer is missing or cut short. What it sent until then was merged.
 * @property {Drop[]} dropped
 * @property {SignedRecord[]} lacked The merged records of authors that it has nothing else of.
 * @property {SignedRecord[]} lagged The merged records that supersede one that it sent.
 */

/**
 * @typedef {object} Listing
 * @property {SignedRecord[]} offers Newest first.
 * @property {SignedRecord[]} withdrawn The last word of each author who has withdrawn.
 * @property {Report[]} reports One for each relay.
 */

/**
 * A relay's answer to a publish (PUB-18). If none came, the status is `unavailable`.
 * @typedef {{relay: string, ok: boolean, status: string, message: string, retryAfterSeconds?: number}} Answer
 */

/**
 * `offer`: the record is its author's newest. `withdrawn`: so is this one, which is empty or which
 * `validate` refused, so forget the author's offer. `listed`: all that was held has been given.
 * `up` and `down`: a relay's feed is being read, or is not; `down` comes once for each outage.
 * @typedef {{type: 'offer' | 'withdrawn', record: SignedRecord} | {type: 'listed'}
 *   | {type: 'dropped', relay: string} & Drop
 *   | {type: 'up', relay: string} | {type: 'down', relay: string, error: Error}} WatchEvent
 */

/**
 * @typedef {object} Query
 * @property {string[]} [authors] Only the records of these keys.
 * @property {AbortSignal} [signal] Stops the call.
 * @property {(verified: number) => void} [onProgress] Is told how many records have been read so far.
 */

// Records

const ED25519 = { name: 'Ed25519' };
const FIELD_PRIME = 2n ** 255n - 19n;
const GROUP_ORDER = 2n ** 252n + 27742317777372353535851937790883648493n;
const SMALL_ORDER = [
  '0000000000000000000000000000000000000000000000000000000000000000',
  '0100000000000000000000000000000000000000000000000000000000000000',
  '26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05',
  'c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a',
  'ecffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f',
].map(littleEndian);

/** @param {string} hex */
function littleEndian(hex) {
  return BigInt(`0x${hex.match(/../g)?.reverse().join('')}`);
}

/** REC-4, which WebCrypto leaves out. @param {string} point */
function isForbidden(point) {
  const y = BigInt.asUintN(255, littleEndian(point));
  return y >= FIELD_PRIME || SMALL_ORDER.includes(y);
}

/** @type {(text: unknown, bytes: number) => text is string} */
const isHex = (text, bytes) => typeof text === 'string' && text.length === 2 * bytes && !/[^0-9a-f]/i.test(text);
/** @param {string} hex */
const fromHex = (hex) => Uint8Array.from(hex.match(/../g) ?? [], (pair) => parseInt(pair, 16));
/** @param {Uint8Array} bytes */
const toHex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('');

/** @param {string} base64 */
function fromBase64(base64) {
  const text = atob(base64.replaceAll('-', '+').replaceAll('_', '/'));
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

function subtle() {
  if (!globalThis.crypto?.subtle) throw new Error('WebCrypto is missing; a browser offers it only on https and on localhost');
  return crypto.subtle;
}

/** REC-2. @param {string} author @param {number} timestamp @param {Uint8Array} payload */
async function digestOf(author, timestamp, payload) {
  const message = new Uint8Array(40 + payload.length);
  message.set(fromHex(author));
  new DataView(message.buffer).setBigUint64(32, BigInt(timestamp), true);
  message.set(payload, 40);
  return new Uint8Array(await subtle().digest('SHA-256', message));
}

/**
 * A verified record, with what it takes to rank it.
 * @typedef {{record: SignedRecord, digest: string, timestamp: number, size: number}} Entry
 * @typedef {{digest: string, timestamp: number}} Mark
 * @private
 */

/** @param {any} given @returns {Promise<Entry | undefined>} */
async function authenticate(given) {
  const { authorPubkey, timestamp, payload, signature } = given ?? {};
  if (!isHex(authorPubkey, 32) || !isHex(signature, 64) || !Number.isSafeInteger(timestamp) || timestamp < 1) return undefined;
  if (isForbidden(authorPubkey) || isForbidden(signature.slice(0, 64)) || littleEndian(signature.slice(64)) >= GROUP_ORDER) return undefined;
  let bytes;
  try {
    bytes = fromBase64(payload);
  } catch {
    return undefined;
  }
  const digest = await digestOf(authorPubkey, timestamp, bytes);
  try {
    const key = await subtle().importKey('raw', fromHex(authorPubkey), ED25519, false, ['verify']);
    if (!(await subtle().verify(ED25519, key, fromHex(signature), digest))) return undefined;
  } catch (error) {
    if (/** @type {Error} */ (error).name === 'NotSupportedError') throw error;
    return undefined; // Some platforms refuse to import a key that is not on the curve.
  }
  const record = { authorPubkey: authorPubkey.toLowerCase(), timestamp, payload, signature: signature.toLowerCase() };
  return { record, digest: toHex(digest), timestamp, size: bytes.length };
}

/** What is kept of a forged record: nothing nested, which could fill the memory. @param {any} given */
const outline = (given) => Object.fromEntries(['authorPubkey', 'timestamp', 'payload', 'signature'].map((name) => [name, typeof given?.[name] === 'object' ? undefined : given?.[name]]));

/**
 * Says whether a JSON record is well formed and signed by its author (REC-1 to REC-5), whatever its
 * age. It rejects only where WebCrypto or its Ed25519 is missing.
 * @param {unknown} record
 * @returns {Promise<boolean>}
 */
export async function verify(record) {
  return (await authenticate(record)) !== undefined;
}

/** @param {SignedRecord} record @returns {Uint8Array} */
export const payloadBytes = (record) => fromBase64(record.payload);

/** The payload as UTF-8. A stranger wrote it, so keep it from HTML and terminals. @param {SignedRecord} record */
export const payloadText = (record) => new TextDecoder().decode(payloadBytes(record));

/** Draws a secret in the form of a key file, for `importKey` and `signeddir --key`. */
export const generateSecret = () => toHex(crypto.getRandomValues(new Uint8Array(32)));

/**
 * Reads the text of a key file: 64 hex digits, libsodium's 128, or PKCS #8 in PEM.
 * @param {string} text
 * @returns {Promise<Key>}
 */
export async function importKey(text) {
  const hex = text.trim().toLowerCase().replace(/^0x/, '');
  const pem = /-----BEGIN PRIVATE KEY-----([^-]+)-----END/.exec(text);
  if (!pem && !isHex(hex, 32) && !isHex(hex, 64)) throw new Error('a secret key is 64 or 128 hex digits, or an unencrypted PRIVATE KEY in PEM');
  const der = pem ? fromBase64(pem[1]) : fromHex(`302e020100300506032b657004220420${hex.slice(0, 64)}`); // RFC 8410
  const readable = await subtle().importKey('pkcs8', der, ED25519, true, ['sign']).catch((cause) => {
    throw cause.name === 'DataError' ? new Error('the key is not an Ed25519 key', { cause }) : cause;
  });
  const author = toHex(fromBase64((await subtle().exportKey('jwk', readable)).x ?? ''));
  if (isHex(hex, 64) && !hex.endsWith(author)) throw new Error('the second half of the key is not the public key of the first');
  return { author, secret: await subtle().importKey('pkcs8', der, ED25519, false, ['sign']) };
}

/**
 * Signs a payload (REC-3). Use the key for nothing else: the digest has no domain label.
 * @param {Key} key
 * @param {string | Uint8Array} payload
 * @param {number} [timestamp] Unix seconds. The default is now.
 * @returns {Promise<SignedRecord>}
 */
export async function sign(key, payload, timestamp = Math.floor(Date.now() / 1000)) {
  const bytes = typeof payload === 'string' ? new TextEncoder().encode(payload) : payload;
  if (!(bytes instanceof Uint8Array)) throw new TypeError('a payload is a string or a Uint8Array; for an object, use JSON.stringify');
  if (bytes.length > 65536) throw new RangeError(`the payload is ${bytes.length} bytes, and no relay takes more than 65536`);
  if (!Number.isSafeInteger(timestamp) || timestamp < 1) throw new RangeError('a timestamp is a whole number of Unix seconds');
  const signature = await subtle().sign(ED25519, key.secret, await digestOf(key.author, timestamp, bytes));
  const base64 = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''));
  return { authorPubkey: key.author, timestamp, payload: base64, signature: toHex(new Uint8Array(signature)) };
}

/** Is negative if a wins (CLI-4). @param {Mark} a @param {Mark} b */
const precedence = (a, b) => b.timestamp - a.timestamp || Number(a.digest > b.digest) - Number(a.digest < b.digest);

// Talking to one relay

/** @param {number} seconds @param {() => void} then */
const after = (seconds, then) => setTimeout(then, Math.min(seconds * 1000, 2 ** 31 - 1));

/**
 * A controller that also aborts with its parent. Abort it when done, which lets the parent go.
 * @param {AbortSignal} [parent]
 */
function within(parent) {
  const child = new AbortController();
  const follow = () => child.abort(parent?.reason);
  child.signal.addEventListener('abort', () => parent?.removeEventListener('abort', follow));
  parent?.addEventListener('abort', follow);
  if (parent?.aborted) follow();
  return child;
}

/** Waits for the time, or until the signal. @param {number} seconds @param {AbortSignal} [signal] */
async function pause(seconds, signal) {
  const wait = within(signal);
  const timer = after(seconds, () => wait.abort());
  if (!wait.signal.aborted) await new Promise((wake) => wait.signal.addEventListener('abort', wake));
  clearTimeout(timer);
}

/** A random time before the next attempt, up to 5 seconds. @param {number} failures */
const backoff = (failures) => Math.min(0.2 * 2 ** failures, 5) * (0.5 + Math.random() / 2);

/** A relay's words, made safe to print. @param {unknown} text */
const printable = (text) => (typeof text === 'string' ? text : '').slice(0, 400).replace(/\p{C}/gu, '\ufffd');

/** @param {string} relay @param {any} cause */
const failure = (relay, cause) => new Error(`relay ${relay}: ${printable(cause?.cause?.message || cause?.message)}`, { cause });

/**
 * One call's use of one relay. `heard` is told whenever bytes arrive, and `busy` when the client
 * turns to work of its own, which is no silence of the relay's.
 * @typedef {{relay: string, signal: AbortSignal, heard?: () => void, busy?: () => void}} Line
 * @private
 */

/**
 * Gives the response, and then its text in parts. A response that pauses for longer than the time is
 * given up, and so is one that is not `endless` and takes longer in all.
 * @param {Line} line @param {string} path @param {number} seconds
 * @param {{body?: string, endless?: boolean}} [how]
 * @returns {AsyncGenerator<{response: Response, text: string}>}
 */
async function* receive(line, path, seconds, { body, endless } = {}) {
  const request = within(line.signal);
  const arm = () => after(seconds, () => request.abort(new Error(`no answer within ${seconds} s`)));
  let timer = arm();
  try {
    const post = body ? { method: 'POST', body, headers: { 'Content-Type': 'application/json' } } : {};
    const response = await fetch(`${line.relay}/${path}`, { ...post, redirect: 'error', signal: request.signal });
    const [reader, decoder] = [response.body?.getReader(), new TextDecoder()];
    for (let text = ''; ; ) {
      line.heard?.();
      if (endless) clearTimeout(timer); // A slow reader is not a silent relay.
      yield { response, text };
      if (endless) timer = arm();
      const part = await reader?.read();
      if (!part || part.done) return;
      text = decoder.decode(part.value, { stream: true });
    }
  } catch (error) {
    throw request.signal.aborted ? request.signal.reason : error;
  } finally {
    clearTimeout(timer);
    request.abort();
  }
}

/**
 * Returns a JSON answer that has the member. A refusal is thrown, with its members as `refusal`.
 * @param {Line} line @param {string} path @param {number} seconds @param {string} member @param {string} [body]
 */
async function call(line, path, seconds, member, body) {
  let [whole, code, values] = ['', 0, 0];
  for await (const { response, text } of receive(line, path, seconds, { body })) {
    [whole, code] = [whole + text, response.status];
    // A parsed value takes far more memory than its text. This many make 26,000 records.
    values += text.match(/[,[{]/g)?.length ?? 0;
    if (whole.length > 128 << 20 || values > 1 << 17) throw new Error('its answer is too long');
  }
  let answer;
  try {
    answer = JSON.parse(whole);
  } catch {
    // It is a proxy's page, which the code describes better.
  }
  if (answer?.[member] !== undefined) return answer;
  if (typeof answer?.status !== 'string') throw new Error(`it answered HTTP ${code}, and not as a relay does`);
  throw Object.assign(new Error(`${printable(answer.status)}: ${printable(answer.message)}`), { refusal: answer });
}

/**
 * Is `call` for records, which a relay may ask to come for again later (LIM-6).
 * @param {Line} line @param {string} path @param {number} seconds
 */
async function readInTurn(line, path, seconds) {
  for (let tries = 1; ; tries++) {
    try {
      return await call(line, path, seconds, 'records');
    } catch (error) {
      const wait = /** @type {any} */ (error)?.refusal?.retryAfterSeconds;
      if (!(wait > 0 && wait <= seconds) || tries > 3) throw error;
      await pause(wait, line.signal);
    }
  }
}

/**
 * Gives the events of HTTP-3 in batches, each with the cursor that follows it. `EventSource` would
 * give up for good at a proxy's 502, and would never notice a dead link.
 * @param {Line} line @param {string} path @param {number} seconds
 */
async function* serverEvents(line, path, seconds) {
  let [rest, id, data] = ['', '', ''];
  for await (const { response, text } of receive(line, path, seconds, { endless: true })) {
    if (!response.ok || !response.headers.get('Content-Type')?.startsWith('text/event-stream')) throw new Error(`it answered HTTP ${response.status}, and no feed`);
    const lines = (rest + text).split(/\r?\n/);
    rest = lines.pop() ?? '';
    const batch = { cursor: '', records: /** @type {unknown[]} */ ([]) };
    for (const row of lines) {
      if (row.startsWith('id:')) id = row.slice(3).trim();
      if (row.startsWith('data:')) data += row.slice(5);
      if (row !== '') continue;
      if (data) batch.records.push(JSON.parse(data));
      [batch.cursor, data] = [id, ''];
    }
    if (rest.length + data.length > 1 << 20) throw new Error('it sent an event that is too long');
    if (batch.cursor) yield batch;
  }
}

/** @param {unknown} text */
function parseAuthor(text) {
  const hex = String(text).trim().toLowerCase().replace(/^0x/, '');
  if (!isHex(hex, 32)) throw new TypeError('an author is a public key of 64 hex digits');
  return hex;
}

/** A relay may lack the feature (FIL-2), so `keeps` is applied here too. @param {string[]} [authors] */
function authorFilter(authors) {
  const wanted = authors && new Set(authors.map(parseAuthor));
  return {
    parameter: wanted?.size && wanted.size <= 100 ? `&authors=${[...wanted].join(',')}` : '',
    /** @param {any} record */
    keeps: (record) => !wanted || (typeof record?.authorPubkey === 'string' && wanted.has(record.authorPubkey.toLowerCase())),
  };
}

/**
 * What one relay sent, by CLI-1.
 * @typedef {{relay: string, entries: Entry[], dropped: Drop[], cursor: string, error?: Error}} Haul
 * @private
 */

/** One or more relays, read as one directory. No one of them can hide what an honest one has. */
export class Directory {
  #relays;
  #options;

  /**
   * @param {string | URL | (string | URL)[]} relays Base URLs. One that is named twice counts once.
   * @param {Options} [options]
   */
  constructor(relays, options = {}) {
    const bases = [relays].flat().map((relay) => {
      const url = new URL(String(relay).trim().replace(/^ws/i, 'http'));
      if (!/^https?:$/.test(url.protocol) || url.search || url.username) throw new TypeError('a relay is a base URL, such as http://127.0.0.1:8770');
      return url.origin + url.pathname.replace(/\/+$/, '');
    });
    this.#relays = [...new Set(bases)];
    const numbers = {
      minRelays: 1, ttlSeconds: 86400, toleranceSeconds: 60, timeoutSeconds: 30, patienceSeconds: 3,
      maxListRecords: 2_000_000, maxListBytes: 2 ** 30, maxListSeconds: 600,
    };
    const { validate = () => true, now = Date.now, ...given } = options;
    for (const [name, value] of Object.entries(given)) {
      if (!(name in numbers)) throw new TypeError(`there is no option ${name}`);
      if (value !== undefined && !(typeof value === 'number' && value > 0)) throw new RangeError(`${name} must be a number above 0`);
      Object.assign(numbers, value && { [name]: value });
    }
    if (numbers.minRelays > this.#relays.length) throw new RangeError(`${numbers.minRelays} relays must answer, out of only ${this.#relays.length} named`);
    this.#options = { ...numbers, validate, now: () => Math.floor(now() / 1000) };
  }

  /**
   * Gives every offer, or those signed after `since`, in Unix seconds. If fewer than `minRelays`
   * answer, it rejects with an AggregateError of their failures.
   * @param {Query & {since?: number}} [query]
   * @returns {Promise<Listing>}
   */
  async list(query = {}) {
    return this.#merge(await this.#listAll(query), query.signal);
  }

  /**
   * Is `list` for one author, whose offer, if there is one, is `offers[0]`.
   * @param {string} author
   * @param {{signal?: AbortSignal}} [query]
   * @returns {Promise<Listing>}
   */
  async get(author, { signal } = {}) {
    const key = parseAuthor(author);
    const hauls = await this.#read(signal, async (line, haul) => {
      const { records, more } = await this.#recordsOf(line, key);
      line.busy?.();
      await this.#sift(records, haul, (record) => record.authorPubkey === key);
      if (more !== true) return;
      line.heard?.();
      haul.dropped = []; // The list has them again (GET-2).
      await this.#pager({ authors: [key] })(line, haul);
    });
    return this.#merge(hauls, signal);
  }

  /**
   * Gives the offers that are held, oldest first, and then each change, until the signal or the loop
   * ends. After any failure it reconnects, and misses nothing that a relay still holds. While fewer
   * than `minRelays` are up, it gives no records.
   * @param {Query} [query]
   * @returns {AsyncGenerator<WatchEvent, void>}
   */
  async *watch(query = {}) {
    const filter = authorFilter(query.authors);
    const whole = within(query.signal);
    const memory = new Memory(this.#relays);
    try {
      for (let failures = 0; !whole.signal.aborted; failures++) {
        const hauls = await this.#listAll({ ...query, signal: whole.signal });
        if (whole.signal.aborted) return;
        for (const { relay, error } of hauls) if (error) yield* memory.state(relay, error);
        if (hauls.filter((haul) => !haul.error).length >= this.#options.minRelays) {
          yield* memory.listed(await this.#merge(hauls, whole.signal), hauls);
          // The hauls are not kept, so a long watch holds no payloads.
          const places = hauls.splice(0).map(({ relay, cursor, error }) => ({ relay, cursor: error ? 'start' : cursor }));
          yield* this.#followAll(places, filter, memory, whole.signal);
        }
        await pause(backoff(failures), whole.signal);
      }
    } catch (error) {
      if (!whole.signal.aborted) throw error;
    } finally {
      whole.abort();
    }
  }

  /**
   * Signs a payload above what any relay holds of the author (CLI-3), and sends that one record to
   * all. If none takes it, it rejects with an Error that has the `answers`.
   * @param {Key} key
   * @param {string | Uint8Array} payload
   * @param {{signal?: AbortSignal}} [how]
   * @returns {Promise<{record: SignedRecord, answers: Answer[]}>}
   */
  async publish(key, payload, { signal } = {}) {
    const { now, toleranceSeconds } = this.#options;
    let sent;
    for (let round = 0; round < 2; round++) { // `stale` means that the author published from elsewhere meanwhile.
      let held = 0;
      const errors = await this.#gather(this.#relays, 1, signal, async (line) => {
        for (const entry of await Promise.all((await this.#recordsOf(line, key.author)).records.map(authenticate))) {
          // A relay must not lure the author into signing for a time far ahead.
          if (entry?.record.authorPubkey === key.author && entry.timestamp < now() + 2 * toleranceSeconds) held = Math.max(held, entry.timestamp);
        }
      });
      if (sent && held < sent.record.timestamp) break;
      if (held + 1 >= now() + toleranceSeconds) await pause(1, signal);
      const record = await sign(key, payload, Math.max(now(), held + 1));
      sent = { record, answers: await this.#send(record, errors, signal) };
      if (!sent.answers.some(({ status }) => status === 'stale')) break;
    }
    signal?.throwIfAborted();
    if (sent?.answers.some(({ ok }) => ok)) return sent;
    const reasons = sent?.answers.map(({ relay, status, message }) => `${relay}: ${status}: ${message}`);
    throw Object.assign(new Error(`no relay took the record (${reasons?.join('; ')})`), { answers: sent?.answers });
  }

  /**
   * Says that the author offers nothing (CLI-6). It is `publish` of an empty payload.
   * @param {Key} key
   * @param {{signal?: AbortSignal}} [how]
   */
  withdraw(key, how) {
    return this.publish(key, '', how);
  }

  /** @param {SignedRecord} record @param {(Error | undefined)[]} failed @param {AbortSignal} [signal] */
  async #send(record, failed, signal) {
    /** @type {any[]} */
    const results = [];
    const errors = await this.#gather(this.#relays, 1, signal, async (line, i) => {
      if (failed[i]) throw failed[i].cause;
      results[i] = await call(line, 'v1/records', this.#options.timeoutSeconds, 'status', JSON.stringify(record));
      if (!['stored', 'duplicate'].includes(results[i].status)) throw new Error('refused');
    });
    return this.#relays.map((relay, i) => {
      const cause = /** @type {any} */ (errors[i]?.cause);
      const { status, message, retryAfterSeconds } = results[i] ?? cause?.refusal ?? { status: 'unavailable', message: cause?.cause?.message || cause?.message };
      return { relay, ok: !errors[i], status: printable(status), message: printable(message), ...(Number.isInteger(retryAfterSeconds) && { retryAfterSeconds }) };
    });
  }

  /**
   * Asks the relays at once, and returns each one's failure. Once enough have answered, it does not
   * wait for a silent one. It does wait for one that is slow but sending, or a liar's quick and empty
   * answer would cut off an honest relay's long one.
   * @param {string[]} relays @param {number} enough @param {AbortSignal | undefined} signal
   * @param {(line: Line, index: number) => Promise<void>} ask
   */
  async #gather(relays, enough, signal, ask) {
    const seconds = this.#options.patienceSeconds;
    const all = within(signal);
    const lines = relays.map((relay) => {
      const own = within(all.signal);
      /** @type {ReturnType<typeof setTimeout> | undefined} */
      let timer;
      let waiting = true;
      own.signal.addEventListener('abort', () => clearTimeout(timer));
      const count = (now = waiting) => {
        waiting = now;
        clearTimeout(timer);
        if (waiting && enough <= 0 && !own.signal.aborted) timer = after(seconds, () => own.abort(new Error(`it is silent: nothing came for ${seconds} s after another relay had answered`)));
      };
      return { relay, signal: own.signal, count, heard: () => count(true), busy: () => count(false) };
    });
    const errors = await Promise.all(lines.map((line, i) => ask(line, i).then(
      () => void (--enough === 0 && lines.forEach(({ count }) => count())),
      (error) => failure(line.relay, error),
    )));
    all.abort();
    return errors;
  }

  /** @param {AbortSignal | undefined} signal @param {(line: Line, haul: Haul) => Promise<void>} read */
  async #read(signal, read) {
    await subtle().importKey('raw', fromHex(`58${'66'.repeat(31)}`), ED25519, false, ['verify']); // Lacking it is no relay's fault.
    /** @type {Haul[]} */
    const hauls = this.#relays.map((relay) => ({ relay, entries: [], dropped: [], cursor: '' }));
    const errors = await this.#gather(this.#relays, this.#options.minRelays, signal, (line, i) => read(line, hauls[i]));
    return hauls.map((haul, i) => ({ ...haul, error: errors[i] }));
  }

  /** @param {Line} line @param {string} author @returns {Promise<{records: unknown[], more: unknown}>} */
  async #recordsOf(line, author) {
    const { records, more } = await readInTurn(line, `v1/records/${author}`, this.#options.timeoutSeconds);
    if (!Array.isArray(records)) throw new Error('it sent a malformed answer');
    return { records, more };
  }

  /** @param {Query & {since?: number}} query */
  #listAll(query) {
    return this.#read(query.signal, this.#pager(query));
  }

  /**
   * Returns what reads a relay's pages, within the bounds of CLI-2.
   * @param {Query & {since?: number}} query @returns {(line: Line, haul: Haul) => Promise<void>}
   */
  #pager({ since = 0, authors, onProgress }) {
    if (!Number.isSafeInteger(since) || since < 0) throw new RangeError('since is a whole number of Unix seconds');
    const { timeoutSeconds, maxListRecords, maxListBytes, maxListSeconds } = this.#options;
    const filter = authorFilter(authors);
    const deadline = Date.now() + 1000 * maxListSeconds;
    let verified = 0;
    return async (line, haul) => {
      const cursors = new Set();
      for (let records = 0, bytes = 0; ; ) {
        const path = `v1/records?limit=1000&since=${since}&cursor=${encodeURIComponent(haul.cursor)}${filter.parameter}`;
        const page = await readInTurn(line, path, timeoutSeconds);
        if (!Array.isArray(page.records) || page.records.length > 1000 || typeof page.more !== 'boolean' || typeof page.cursor !== 'string' || !/^[\w.~-]{1,128}$/.test(page.cursor)) {
          throw new Error('it sent a malformed page');
        }
        line.busy?.();
        await this.#sift(page.records.filter(filter.keeps), haul, (record) => record.timestamp > since);
        onProgress?.((verified += page.records.length));
        line.heard?.();
        haul.cursor = page.cursor;
        if (!page.more) return;
        records += Math.max(page.records.length, 100); // Or a list could be very many short pages.
        bytes += JSON.stringify(page.records).length * 0.75;
        if (page.records.length === 0 || cursors.has(page.cursor) || records >= maxListRecords || bytes >= maxListBytes || Date.now() > deadline) {
          throw new Error('the list does not end');
        }
        cursors.add(page.cursor);
      }
    };
  }

  /** CLI-1. @param {unknown[]} records @param {Pick<Haul, 'entries' | 'dropped'>} haul @param {(record: SignedRecord) => boolean} asked */
  async #sift(records, haul, asked) {
    const { now, ttlSeconds, toleranceSeconds } = this.#options;
    for (const [i, entry] of (await Promise.all(records.map(authenticate))).entries()) {
      if (!entry) haul.dropped.push({ reason: 'forged', record: outline(records[i]) });
      else if (!asked(entry.record)) haul.dropped.push({ reason: 'unasked', record: entry.record });
      else if (now() - entry.timestamp > ttlSeconds) haul.dropped.push({ reason: 'expired', record: entry.record });
      else if (entry.timestamp - now() >= toleranceSeconds) haul.dropped.push({ reason: 'ahead', record: entry.record });
      else haul.entries.push(entry);
    }
  }

  /** @param {Entry} entry @returns {Promise<'offer' | 'withdrawal' | 'invalid'>} */
  async #judge({ record, size }) {
    if (size === 0) return 'withdrawal';
    try {
      return (await this.#options.validate(record)) ? 'offer' : 'invalid';
    } catch {
      return 'invalid';
    }
  }

  /** CLI-4 first, and only then payloads (CLI-5, CLI-6). @param {Haul[]} hauls @param {AbortSignal} [signal] @returns {Promise<Listing>} */
  async #merge(hauls, signal) {
    signal?.throwIfAborted();
    const answered = hauls.filter(({ error }) => !error).map(({ relay }) => relay);
    if (answered.length < this.#options.minRelays) {
      const errors = hauls.flatMap(({ error }) => error ?? []);
      throw new AggregateError(errors, `too few relays answered: ${errors.map(({ message }) => message).join('; ')}`);
    }

    /** @type {Listing} */
    const listing = { offers: [], withdrawn: [], reports: [] };
    /** @type {Map<string, {record: SignedRecord, reason?: 'invalid' | 'superseded'}>} by digest */
    const merged = new Map();
    /** @type {Map<string, {count: number, timestamp: number, ended: boolean}>} */
    const authors = new Map();
    let cap;
    for (const entry of hauls.flatMap(({ entries }) => entries).sort(precedence)) {
      const { record, timestamp } = entry;
      const { count = 0, timestamp: last = 0, ended = false } = authors.get(record.authorPubkey) ?? {};
      if (timestamp === last || (count > 0 && count >= (cap ??= await this.#authorCap(answered, signal)))) continue;
      const verdict = ended ? 'superseded' : await this.#judge(entry);
      authors.set(record.authorPubkey, { count: count + 1, timestamp, ended: verdict !== 'offer' });
      merged.set(entry.digest, { record, reason: verdict === 'invalid' || verdict === 'superseded' ? verdict : undefined });
      if (verdict === 'offer') listing.offers.push(record);
      if (verdict === 'withdrawal' && count === 0) listing.withdrawn.push(record);
    }

    for (const { relay, error, entries, dropped } of hauls) {
      /** @type {Report} */
      const report = { relay, ...(error && { error }), dropped, lacked: [], lagged: [] };
      const sent = new Set(entries.map(({ digest }) => digest));
      const behind = new Set(entries.filter(({ digest }) => !merged.has(digest)).map(({ record }) => record.authorPubkey));
      for (const [digest, { record, reason }] of merged) {
        if (sent.has(digest) && reason) dropped.push({ reason, record });
        if (!sent.has(digest) && !error) (behind.has(record.authorPubkey) ? report.lagged : report.lacked).push(record);
      }
      listing.reports.push(report);
    }
    return listing;
  }

  /**
   * The fewest records of an author that any relay says it keeps. One that will not say counts as
   * keeping one, since a higher guess could bring back an offer that was replaced.
   * @param {string[]} relays @param {AbortSignal} [signal]
   */
  async #authorCap(relays, signal) {
    const caps = relays.map(() => 1);
    await this.#gather(relays, 1, signal, async (line, i) => {
      const status = await call(line, 'status', this.#options.timeoutSeconds, 'signedDirectory');
      caps[i] = Number(status.signedDirectory.maxEntriesPerAuthor) || 1;
    });
    return Math.min(...caps);
  }

  /**
   * Follows the feeds, no faster than its caller reads. It ends if too few are left to tell an old
   * offer from a current one, so that the watch lists again.
   * @param {{relay: string, cursor: string}[]} places @param {ReturnType<typeof authorFilter>} filter
   * @param {Memory} memory @param {AbortSignal} signal
   * @returns {AsyncGenerator<WatchEvent, void>}
   */
  async *#followAll(places, filter, memory, signal) {
    const { minRelays } = this.#options;
    const all = within(signal);
    // Promise.race would keep every message for as long as one feed is quiet.
    /** @type {(() => Promise<IteratorResult<News, void>>)[]} */
    const ready = [];
    let wake = () => {};
    /** @param {AsyncGenerator<News, void>} feed */
    const pull = (feed) => {
      const next = feed.next();
      const queue = () => {
        ready.push(() => next.finally(() => pull(feed)));
        wake();
      };
      if (!all.signal.aborted) next.then(queue, queue);
    };
    all.signal.addEventListener('abort', () => wake());
    try {
      for (const { relay, cursor } of places) pull(this.#follow({ relay, signal: all.signal }, cursor, filter));
      while (!all.signal.aborted) {
        const take = ready.shift();
        const news = take ? (await take()).value : await new Promise((resolve) => { wake = () => resolve(undefined); });
        if (!news) continue;
        const { relay, error, entries, dropped } = /** @type {News} */ (news);
        yield* memory.state(relay, error);
        if (minRelays > 1 && places.length - memory.down.size < minRelays) return;
        for (const drop of dropped) yield { type: 'dropped', relay, ...drop };
        for (const entry of entries) {
          if (!memory.admit(relay, entry)) continue;
          const verdict = await this.#judge(entry);
          if (verdict === 'invalid') yield { type: 'dropped', relay, reason: verdict, record: entry.record };
          yield { type: verdict === 'offer' ? 'offer' : 'withdrawn', record: entry.record };
        }
      }
    } finally {
      all.abort();
    }
  }

  /**
   * Reads one relay's feed, through any number of failures.
   * @param {Line} line @param {string} cursor @param {ReturnType<typeof authorFilter>} filter
   * @returns {AsyncGenerator<News, void>}
   */
  async *#follow(line, cursor, filter) {
    const { relay, signal } = line;
    const silence = 20; // SUB-4
    for (let failures = 0; !signal.aborted; failures++) {
      const began = Date.now();
      let cause = new Error('it closed the feed');
      try {
        for await (const batch of serverEvents(line, `v1/subscribe?cursor=${encodeURIComponent(cursor)}${filter.parameter}`, silence)) {
          const news = { relay, entries: [], dropped: [] };
          await this.#sift(batch.records.filter(filter.keeps), news, () => true);
          cursor = batch.cursor;
          yield news;
        }
      } catch (error) {
        cause = /** @type {Error} */ (error);
      }
      yield { relay, error: failure(relay, cause), entries: [], dropped: [] };
      if (Date.now() - began > 10_000) failures = 0;
      await pause(backoff(failures), signal);
    }
  }
}

/**
 * @typedef {Omit<Haul, 'cursor'>} News
 * @private
 */

/** What a watch has told its caller. */
class Memory {
  /** @type {Set<string>} */ up = new Set();
  /** @type {Set<string>} */ down = new Set();
  /**
   * The winning marks of the authors that each relay sent last. Each relay has its own, so that a
   * flood from one wipes nothing that another sent. Forgetting can show a record twice.
   * @type {Map<string, {recent: Map<string, Mark>, past: Map<string, Mark>}>}
   */
  #marks;

  /** @param {string[]} relays */
  constructor(relays) {
    this.#marks = new Map(relays.map((relay) => [relay, { recent: new Map(), past: new Map() }]));
  }

  /** Gives the event, if this is news. @param {string} relay @param {Error} [error] @returns {Generator<WatchEvent>} */
  *state(relay, error) {
    const [now, before] = error ? [this.down, this.up] : [this.up, this.down];
    if (now.has(relay)) return;
    now.add(relay);
    before.delete(relay);
    yield error ? { type: 'down', relay, error } : { type: 'up', relay };
  }

  /** Notes that the relay sent the entry, and says whether it beats all before it. @param {string} relay @param {Entry} entry */
  admit(relay, { record: { authorPubkey }, digest, timestamp }) {
    let best = { digest, timestamp };
    let known = false;
    for (const { recent, past } of this.#marks.values()) {
      const mark = recent.get(authorPubkey) ?? past.get(authorPubkey);
      if (mark && precedence(mark, best) <= 0) [best, known] = [mark, true];
    }
    const own = this.#marks.get(relay);
    if (own && own.recent.size >= 1 << 16) [own.recent, own.past] = [new Map(), own.recent];
    own?.recent.set(authorPubkey, best);
    return !known;
  }

  /** Gives what is new in a listing. @param {Listing} listing @param {Haul[]} hauls @returns {Generator<WatchEvent>} */
  *listed({ offers, reports }, hauls) {
    for (const { relay, dropped } of reports) for (const drop of dropped) yield { type: 'dropped', relay, ...drop };
    const all = hauls.flatMap(({ relay, entries }) => entries.map((entry) => ({ relay, entry })));
    const offered = new Set(offers.map(({ signature }) => signature));
    const newest = new Map();
    const fresh = [];
    for (const { relay, entry } of all.sort((a, b) => precedence(b.entry, a.entry))) {
      newest.set(entry.record.authorPubkey, entry.digest);
      if (this.admit(relay, entry)) fresh.push(entry);
    }
    for (const { record, digest } of fresh) {
      if (offered.has(record.signature)) yield { type: 'offer', record };
      else if (newest.get(record.authorPubkey) === digest) yield { type: 'withdrawn', record };
    }
    for (const { relay, error } of hauls) if (!error) this.down.delete(relay);
    yield { type: 'listed' };
  }
}
