// A whole relay, started as Annex C says: SIGNEDDIR_CONFIG, SIGNEDDIR_DATA and SIGNEDDIR_LISTEN.
import console from 'node:console';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { env, exit } from 'node:process';
import { URL } from 'node:url';
import { Directory } from './directory.mjs';
import { Follower } from './follower.mjs';
import { handle } from './http.mjs';
import { openStore } from './journal.mjs';
import { LIMITS, Relay } from './relay.mjs';
import { DEFAULTS, checkSettings } from './settings.mjs';
import { Sources } from './source.mjs';
import { upgrade } from './websocket.mjs';

/** @param {string} name */
function variable(name) {
  const value = env[name];
  if (!value) throw new Error(`${name} is not set`);
  return value;
}

function readConfig() {
  const file = JSON.parse(readFileSync(variable('SIGNEDDIR_CONFIG'), 'utf8'));
  const { peers = [], trustedProxies = [], ...given } = file.signedDirectory ?? {};
  const unknown = Object.keys(given).find((name) => !Object.hasOwn(DEFAULTS, name));
  if (unknown) throw new Error(`${unknown} is no setting of this relay`);
  const settings = { ...DEFAULTS, ...given };
  checkSettings(settings);
  return { settings, peers: /** @type {string[]} */ (peers), sources: new Sources(trustedProxies) };
}

function start() {
  const { settings, peers, sources } = readConfig();
  const { hostname, port } = new URL(`tcp://${variable('SIGNEDDIR_LISTEN')}`);
  const directory = new Directory(settings, openStore(variable('SIGNEDDIR_DATA')), () => Math.floor(Date.now() / 1000));
  const followers = settings.enabled ? peers.map((url) => new Follower(directory, url)) : [];
  const relay = new Relay(directory, sources, followers);

  const server = createServer({ requestTimeout: 30_000, headersTimeout: 10_000 }); // LIM-3
  server.maxConnections = LIMITS.maxConnections;
  server.on('request', (request, response) => handle(relay, request, response));
  server.on('upgrade', (request, stream, head) => upgrade(relay, request, stream, head));
  server.listen(Number(port), hostname.replace(/^\[|\]$/g, ''), () => followers.forEach((follower) => follower.run()));
}

try {
  start();
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  exit(1);
}
