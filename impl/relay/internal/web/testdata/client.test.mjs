import assert from 'node:assert/strict';
import { generateKeyPairSync } from 'node:crypto';
import { getEventListeners, once } from 'node:events';
import { createServer } from 'node:http';
import { test } from 'node:test';
import { Directory, importKey, payloadBytes, payloadText, sign, verify } from '../client.js';
import { keyOf, record, relay, vectors } from './stage.mjs';

const patient = { patienceSeconds: 120, timeoutSeconds: 120 }; // A loaded machine is no silent relay.
const picky = { ...patient, validate: (offer) => payloadText(offer) !== 'sold out' };
const texts = (records) => records.map(payloadText);

/** Serves what `answer` returns for a URL as JSON. If that is undefined, it is `answer`'s to respond. */
async function liar(t, answer) {
  const server = createServer(async (request, response) => {
    const body = await answer(new URL(request.url, 'http://relay'), response, request);
    if (body !== undefined) response.end(JSON.stringify(body));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

const holding = (t, ...records) => liar(t, async () => ({ records: await Promise.all(records), cursor: 'end', more: false, status: 'stored' }));

/** Returns a function that requires the next events of a watch, in any order. */
function watching(t, directory, query) {
  const stop = new AbortController();
  const events = directory.watch({ ...query, signal: stop.signal });
  t.after(() => stop.abort());
  return async (...want) => {
    const got = [];
    while (got.length < want.length) {
      const { type, record, reason } = (await events.next()).value;
      got.push(type === 'offer' ? payloadText(record) : reason ?? type);
    }
    assert.deepEqual(got.sort(), want.sort());
  };
}

test('every signature vector gets its verdict, and signing gives the same bytes', async () => {
  assert.ok(vectors.filter(({ op }) => op === 'verify').length >= 109);
  for (const { name, op, valid, signature, record } of vectors) {
    if (op === 'verify') assert.equal(await verify(record), valid, name);
    else assert.equal((await sign(await importKey(record.seed), payloadBytes(record), record.timestamp)).signature, signature, name);
  }
});

test('verify takes the spellings of ENC-7, and says false to what is malformed', async () => {
  const good = await record('a', 0, new Uint8Array([0xfb, 0xff]));
  assert.equal(await verify({ ...good, authorPubkey: good.authorPubkey.toUpperCase(), payload: '-_8', note: 1 }), true);
  const empty = await record('a', 0, '');
  for (const bad of [
    null, undefined, 5, [], {}, { ...good, timestamp: `${good.timestamp}` }, { ...good, timestamp: good.timestamp + 0.5 }, { ...good, payload: '!' },
    { ...good, signature: `${good.signature}00` }, { ...good, authorPubkey: `0x${good.authorPubkey.slice(2)}` }, { ...empty, payload: null }, { ...empty, payload: [] },
  ]) assert.equal(await verify(bad), false, JSON.stringify(bad));
});

test('keys are read as users bring them', async () => {
  const { privateKey } = generateKeyPairSync('ed25519');
  const [seed, author] = ['d', 'x'].map((part) => Buffer.from(privateKey.export({ format: 'jwk' })[part], 'base64url').toString('hex'));
  const pem = (key) => key.export({ format: 'pem', type: 'pkcs8' });
  for (const text of [`\ufeff0x${seed.toUpperCase()}\r\n`, seed + author, pem(privateKey).replaceAll('\n', '\r\n')]) assert.equal((await importKey(text)).author, author);
  await assert.rejects(importKey(seed + seed), /second half/);
  await assert.rejects(importKey(pem(generateKeyPairSync('x25519').privateKey)), /not an Ed25519 key/);
  await assert.rejects(sign(await importKey(seed), { price: 3 }), /JSON.stringify/);
  assert.throws(() => new Directory('http://a', { ttl: 5 }), /no option ttl/);
});

test('CLI-1: what a liar sends is dropped', async (t) => {
  const forged = { ...await record('b', 0, 'x'), payload: 'eQ==' };
  const directory = new Directory(await holding(t, record('a', 0, 'real'), forged, null, record('c', 86401, 'x'), record('d', -3600, 'x')), patient);
  const { offers, reports } = await directory.list();
  assert.deepEqual(texts(offers), ['real']);
  assert.deepEqual(reports[0].dropped.map(({ reason }) => reason), ['forged', 'forged', 'expired', 'ahead']);
  assert.deepEqual((await directory.get((await keyOf('z')).author)).offers, []);
  assert.deepEqual((await directory.list({ since: offers[0].timestamp })).offers, []);
});

test('CLI-2: a list reads every page, and ends', async (t) => {
  const full = await relay({ maxTotalEntries: 1100 });
  await full.fill();
  const { signal } = new AbortController();
  assert.equal((await new Directory(full.url, patient).list({ signal })).offers.length, 1100);
  assert.equal(getEventListeners(signal, 'abort').length, 0);

  const one = await record('a', 0, 'x');
  let pages = 0;
  for (const [page, options] of [
    [() => ({ records: [], cursor: `${pages}` })], [() => ({ records: [one], cursor: `${pages % 3}` })],
    [() => ({ records: [one], cursor: `${pages}` }), { maxListRecords: 500 }], [() => ({ records: [one], cursor: `${pages}` }), { maxListBytes: 500 }],
  ]) {
    pages = 0;
    await assert.rejects(new Directory(await liar(t, () => ++pages && { ...page(), more: true }), { ...patient, ...options }).list(), /does not end/);
    assert.ok(pages <= 5, `${pages} pages`);
  }
});

test('GET-2, LIM-6: a get that was cut short goes on as a list, which may have to wait', async (t) => {
  const [older, newer] = await Promise.all([record('a', 2, 'older'), record('a', 1, 'newer')]);
  const pages = [{ status: 'unavailable', retryAfterSeconds: 1 }, { records: [older, newer], cursor: 'end', more: false }];
  const url = await liar(t, ({ pathname }) => (pathname === '/v1/records' ? pages.shift() : { records: [newer], more: true, signedDirectory: { maxEntriesPerAuthor: 2 } }));
  assert.deepEqual(texts((await new Directory(url, patient).get(newer.authorPubkey)).offers), ['newer', 'older']);
});

test('CLI-3: one record goes to all relays, above what any holds', async (t) => {
  const held = await record('a', -30, 'held');
  const [a, b, small] = [await relay(), await relay({}, held), await relay({ maxEntryBytes: 1 })];
  const lure = await holding(t, record('a', -86400, 'far ahead'), { ...held, timestamp: held.timestamp + 20 });
  const directory = new Directory([a.url, b.url, small.url, lure, `${process.env.STAGE}/absent`], patient);
  const { record: sent, answers } = await directory.publish(await keyOf('a'), 'new');
  assert.ok(sent.timestamp > held.timestamp && sent.timestamp <= Math.max(held.timestamp + 1, Date.now() / 1000));
  assert.deepEqual(answers.map(({ ok, status }) => `${ok} ${status}`), ['true stored', 'true stored', 'false too_large', 'true stored', 'false unavailable']);
  await assert.rejects(new Directory(small.url, patient).publish(await keyOf('a'), 'new'), /too_large/);
});

test('CLI-4: the higher timestamp wins, and then the lower digest', async () => {
  const rivals = await Promise.all(['x', 'y'].map((payload) => record('t', 5, payload)));
  const winner = texts((await new Directory((await relay({}, ...rivals)).url, patient).list()).offers); // as a relay decides
  const a = await relay({ maxEntriesPerAuthor: 9 }, record('a', 20, 'old'), rivals[0]);
  const b = await relay({}, record('a', 10, 'new'), rivals[1], record('b', 30, 'only here'));
  for (const urls of [[a.url, b.url], [b.url, a.url]]) {
    const { offers, reports } = await new Directory(urls, patient).list();
    assert.deepEqual(texts(offers), [...winner, 'new', 'only here']);
    assert.deepEqual(texts(reports[urls.indexOf(a.url)].lacked), ['only here']);
    assert.ok(texts(reports[urls.indexOf(a.url)].lagged).includes('new'));
  }
});

for (const end of ['sold out', '']) {
  test(`CLI-5, CLI-6: no relay brings back an offer that "${end}" has ended`, async (t) => {
    const [old, ended, other] = [record('a', 20, 'apples'), await record('a', 10, end), record('z', 5, 'pears')];
    for (const relays of [[await relay({}, old, other), await relay({}, ended, other)], [await relay({ maxEntriesPerAuthor: 2 }, old, ended, other)]]) {
      const directory = new Directory(relays.map(({ url }) => url), picky);
      const { offers, withdrawn, reports } = await directory.list();
      assert.deepEqual([texts(offers), withdrawn.length], [['pears'], end ? 0 : 1]);
      assert.deepEqual([...reports.at(-1).lacked, ...reports.at(-1).lagged], []);
      assert.deepEqual((await directory.get(ended.authorPubkey)).offers, []);
    }
    const [a, b] = [await relay({}, old), await relay({}, ended)];
    const expect = watching(t, new Directory([a.url, b.url], picky));
    await expect(...(end ? ['invalid'] : []), 'withdrawn', 'listed', 'up', 'up');
    await a.add(record('a', 15, 'cheap apples'), other);
    await expect('pears');
    await b.add(other, record('z', 4, end));
    await expect(...(end ? ['invalid'] : []), 'withdrawn');
  });
}

test('a watch goes on after 502, with no gap, even if it began in the outage', async (t) => {
  const a = await relay({}, record('a', 900, 'held'));
  await a.down();
  const expect = watching(t, new Directory(a.url, patient));
  await expect('down');
  await a.up();
  await expect('held', 'listed', 'up');
  await a.down();
  await expect('down');
  await a.add(record('b', 2000, 'meanwhile'));
  const back = expect('up', 'meanwhile');
  await new Promise((resolve) => setTimeout(resolve, 700)); // It meets the 502.
  await a.up();
  await back;
});

test('a watch reads events however they are split, and survives garbage', async (t) => {
  const [one, two] = await Promise.all([record('a', 0, 'one'), record('b', 0, 'two')]);
  const url = await liar(t, async ({ pathname, searchParams }, response) => {
    if (pathname === '/v1/records') return { records: [], cursor: 'zero', more: false };
    response.setHeader('Content-Type', 'text/event-stream');
    const stream = { zero: `id: zero\r\n\r\n:\n\nid: one\ndata: ${JSON.stringify(one)}\n\nid: lost\ndata: {\n\n`, one: `id: two\ndata:${JSON.stringify(two)}\n\n` };
    for (const part of stream[searchParams.get('cursor')].match(/[^]{1,7}/g)) await new Promise((resolve) => response.write(part, () => setTimeout(resolve, 1)));
  });
  await watching(t, new Directory(url, patient))('listed', 'up', 'one', 'down', 'up', 'two');
});

test('minRelays', async (t) => {
  const [a, b] = [await relay({}, record('a', 20, 'first')), await relay()];
  const directory = new Directory([a.url, b.url], { ...patient, minRelays: 2 });
  const expect = watching(t, directory);
  await expect('first', 'listed', 'up', 'up');
  await b.down();
  await assert.rejects(directory.list(), /too few relays answered: .*502/);
  await expect('down');
  await a.add(record('a', 15, 'old'));
  await b.add(record('a', 10, 'new'));
  const back = expect('new', 'listed', 'up');
  await b.up();
  await back;
});

test('a silent relay is left behind, and a slow one is not', async (t) => {
  const [sound, silent] = [await relay({}, record('a', 0, 'offer')), await liar(t, () => undefined)];
  const directory = new Directory([silent, sound.url], { timeoutSeconds: 3600, patienceSeconds: 0.05 });
  const { offers, reports } = await directory.list();
  assert.deepEqual(texts(offers), ['offer']);
  assert.match(reports[0].error.message, /silent/);
  assert.deepEqual((await directory.publish(await keyOf('a'), 'x')).answers.map(({ ok }) => ok), [false, true]);

  const page = JSON.stringify({ records: [await record('b', 0, 'slow')], cursor: 'end', more: false });
  const slow = await liar(t, async (_, response) => {
    for (const part of page.match(/.{1,5}/g)) await new Promise((resolve) => response.write(part, () => setTimeout(resolve, 50)));
    response.end();
  });
  assert.deepEqual(texts((await new Directory([await holding(t), slow], { patienceSeconds: 2 }).list()).offers), ['slow']);
});

test('authors, on a relay with the feature and on one without', async (t) => {
  const records = await Promise.all(['a', 'b', 'c'].map((name, i) => record(name, i, name)));
  const authors = [records[0].authorPubkey.toUpperCase(), records[2].authorPubkey];
  const real = await relay({}, ...records);
  for (const url of [real.url, await holding(t, ...records)]) {
    const { offers, reports } = await new Directory(url, patient).list({ authors });
    assert.deepEqual([texts(offers), reports[0].dropped], [['a', 'c'], []]);
  }
  assert.deepEqual((await new Directory(real.url, patient).list({ authors: [] })).offers, []);
  const expect = watching(t, new Directory(real.url, patient), { authors });
  await expect('a', 'c', 'listed', 'up');
  await real.add(record('b', -1, 'b2'), record('c', -1, 'c2'));
  await expect('c2');
});

test('the time that verifying takes is not a relay’s silence', async (t) => {
  const pages = [{ records: [await record('a', 0, 'first')], cursor: 'one', more: true }, { records: [], cursor: 'end', more: false }];
  const directory = new Directory([await holding(t), await liar(t, () => pages.shift())], { patienceSeconds: 2 });
  t.mock.method(crypto.subtle, 'verify', () => new Promise((resolve) => setTimeout(resolve, 2500, true)));
  assert.equal((await directory.list()).reports[1].error, undefined);
});

test('LIM-6: a busy relay is asked again, so that a lagging one does not win a get', async (t) => {
  const ended = await record('a', 10, '');
  const answers = [{ status: 'unavailable', retryAfterSeconds: 1 }, { records: [ended] }];
  const busy = await liar(t, () => answers.shift() ?? {});
  assert.deepEqual((await new Directory([await holding(t, record('a', 20, 'old')), busy], patient).get(ended.authorPubkey)).offers, []);
});

test('a liar cannot fill the memory with small values', async (t) => {
  const real = await record('a', 0, 'real');
  const junk = (length) => Array.from({ length }, () => ({}));
  const { offers, reports } = await new Directory([await holding(t, real), await holding(t, ...junk(70_000))], patient).get(real.authorPubkey);
  assert.deepEqual([texts(offers), reports[1].dropped.length], [['real'], 0]);
  assert.match(reports[1].error.message, /too long/);

  const [{ dropped }] = (await new Directory(await holding(t, { ...real, payload: junk(9), extra: junk(9) }), patient).list()).reports;
  assert.deepEqual(dropped, [{ reason: 'forged', record: { ...real, payload: undefined } }]);
});

test('GET-2: a liar that says there is more does not void a sound relay’s answer', async (t) => {
  const [old, ended] = await Promise.all([record('a', 20, 'old'), record('a', 10, '')]);
  const cut = await liar(t, ({ pathname }) => ({ records: [old], cursor: 'end', more: pathname !== '/v1/records' }));
  const sound = await liar(t, ({ pathname }) => (pathname === '/v1/records' ? { status: 'unavailable' } : { records: [ended] }));
  assert.deepEqual((await new Directory([cut, sound], patient).get(old.authorPubkey)).offers, []);
});
