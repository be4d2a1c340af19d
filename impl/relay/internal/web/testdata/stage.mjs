// What the scripts share: real relays, which web_test.go runs, and records.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { importKey, sign } from '../client.js';

let relays = 0;

/** Starts a relay with these settings and records. */
export async function relay(settings = {}, ...records) {
  const url = `${process.env.STAGE}/relay${++relays}`;
  const direct = (verb, body) => fetch(`${url}/stage/${verb}`, { method: 'POST', body: JSON.stringify(body) });
  const actor = {
    url,
    add: async (...more) => direct('add', await Promise.all(more)),
    wipe: () => direct('start', settings),
    fill: () => direct('fill'),
    down: () => direct('down'),
    up: () => direct('up'),
  };
  await actor.wipe();
  await actor.add(...records);
  return actor;
}

const began = Math.floor(Date.now() / 1000);

export const keyOf = (name) => importKey(createHash('sha256').update(name).digest('hex'));

/** A record that was signed so many seconds before the tests began. */
export const record = async (name, age, payload) => sign(await keyOf(name), payload, began - age);

/** Each signature vector as a JSON record, with its verdict and the seed of each signing vector. */
export const vectors = JSON.parse(readFileSync(new URL('../../../../../vectors/records.json', import.meta.url))).cases.flatMap(({ name, steps }) =>
  steps.map(({ request: { op, payload, ...rest }, expect }) => ({ name, op, ...expect, record: { ...rest, payload: Buffer.from(payload, 'hex').toString('base64') } })));
