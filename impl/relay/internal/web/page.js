// The page at a relay's root. It holds every offer, verified, and shows those that
// match the search. Whatever an author or the relay wrote is set as text.
import { Directory, payloadBytes } from './client.js';

/** @import { SignedRecord, WatchEvent } from './client.js' */
/** @typedef {{record: SignedRecord, words?: string, card?: HTMLElement}} Offer */

const PAGE = 25;
const SLACK = 20; // By how many seconds the clocks may differ before the relay's is taken.
const base = new URL('.', import.meta.url);

/** @type {<T extends HTMLElement = HTMLElement>(selector: string, within?: ParentNode) => T} */
const $ = (selector, within = document) => /** @type {any} */ (within.querySelector(selector));
/** @type {HTMLInputElement} */
const search = $('#search');

/** @type {Map<string, Offer[]>} each author's offers, newest first */
let offers = new Map();
/** @type {Map<string, number>} when each author withdrew */
let withdrawals = new Map();
/** @type {Offer[]} */
let shown = [];
/** @type {any} the relay's /status */
let settings;
/** @type {'loading' | 'live' | 'offline'} */
let state = 'loading';
let [listed, room, skew] = [false, PAGE, 0];

// Words

const now = () => Math.floor(Date.now() / 1000) + skew;
/** @param {number} n @param {string} noun */
const count = (n, noun) => `${n.toLocaleString('en')} ${noun}${n === 1 ? '' : 's'}`;
/** @param {number} timestamp */
const date = (timestamp) => new Date(Math.min(timestamp * 1000, 8.64e15)).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium' });

/** @param {number} seconds */
function span(seconds) {
  if (seconds >= 2 * 86400 || seconds === 86400) return count(Math.floor(seconds / 86400), 'day');
  if (seconds >= 3600) return count(Math.floor(seconds / 3600), 'hour');
  return seconds >= 60 ? count(Math.floor(seconds / 60), 'minute') : count(seconds, 'second');
}

/** @param {number} timestamp */
const ago = (timestamp) => (now() - timestamp < 60 ? 'just now' : `${span(now() - timestamp)} ago`);

/** Makes a search blind to case and accents. @param {string} text */
const fold = (text) => text.toLowerCase().normalize('NFKD').replace(/[\u0300-\u036f]/g, '');

/**
 * A payload as text, or else in hex. Controls, and marks that reorder text, are shown by their codes.
 * @param {SignedRecord} record
 */
function readable(record) {
  const bytes = payloadBytes(record);
  try {
    const text = new TextDecoder('utf-8', { fatal: true }).decode(bytes).replaceAll('\r\n', '\n').trim();
    const safe = text.replace(/(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, '0')}`);
    return { text: safe || '(only white space)', code: /^[[{]/.test(text), size: bytes.length };
  } catch {
    const hex = Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join(' ');
    return { text: `Not text; in hex: ${hex}`, code: true, size: bytes.length };
  }
}

// Drawing

/** @param {HTMLElement} list @param {Record<string, string>} facts */
function setFacts(list, facts) {
  list.replaceChildren(...Object.entries(facts).flatMap(([name, value]) => [
    Object.assign(document.createElement('dt'), { textContent: name }),
    Object.assign(document.createElement('dd'), { textContent: value }),
  ]));
}

/** Sets the notice of a name, or with no text removes it. @param {string} name @param {string} [text] */
function notice(name, text) {
  const element = $(`#notice-${name}`) ?? Object.assign(document.createElement('p'), { id: `notice-${name}`, className: 'notice' });
  if (!text) return element.remove();
  if (element.textContent !== text) element.textContent = text;
  if (!element.isConnected) $('#notices').append(element);
}

/** @param {HTMLElement} button @param {() => string} text */
function copies(button, text) {
  const label = button.textContent;
  button.hidden = !navigator.clipboard;
  button.addEventListener('click', async () => {
    button.textContent = await navigator.clipboard.writeText(text()).then(() => 'Copied', () => 'Not allowed to copy');
    setTimeout(() => { button.textContent = label; }, 1500);
  });
}

/**
 * Lays out JSON that was written on one line. It only adds white space, since parsing and writing
 * it again could change its numbers, or hide a repeated member.
 * @param {string} text
 */
function laidOut(text) {
  try {
    if (text.includes('\n') || typeof JSON.parse(text) !== 'object') return text;
  } catch {
    return text;
  }
  let depth = 0;
  const line = () => `\n${'  '.repeat(Math.min(depth, 12))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|\[\s*]|{\s*}|[{}[\],:]|\s+/g, (token) => {
    if (token === '{' || token === '[') depth++;
    if (token === '}' || token === ']') depth--;
    return { '{': `{${line()}`, '[': `[${line()}`, '}': `${line()}}`, ']': `${line()}]`, ',': `,${line()}`, ':': ': ' }[token] ?? token.trim();
  });
}

/** @param {SignedRecord} record */
function makeCard(record) {
  const card = /** @type {HTMLElement} */ ($('.offer', /** @type {HTMLTemplateElement} */ ($('#offer')).content).cloneNode(true));
  const { authorPubkey: author, timestamp } = record;
  const { text, code, size } = readable(record);
  const start = text.slice(0, 320).split('\n').slice(0, 6).join('\n').replace(/[\ud800-\udbff]$/, '');
  Object.assign($('.author', card), { href: `?q=${author}`, title: author });
  $('.key', card).textContent = author;
  $('time', card).title = date(timestamp);
  $('.payload', card).classList.toggle('code', code);
  setFacts($('.facts', card), {
    Author: author, Signed: date(timestamp), Expires: date(timestamp + settings.ttlSeconds), Size: count(size, 'byte'), Signature: record.signature,
  });

  /** @type {HTMLDetailsElement} */
  const details = $('details', card);
  const fill = () => { $('.payload', card).textContent = details.open ? laidOut(text) : start === text ? text : `${start}…`; };
  details.addEventListener('toggle', fill);
  fill();
  if (start !== text) $('summary', card).textContent = 'Whole offer and details';

  $('.author', card).addEventListener('click', (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.pushState(null, '', `?q=${author}`);
    searchFromAddress();
  });
  copies($('[data-copy=key]', card), () => author);
  copies($('[data-copy=record]', card), () => JSON.stringify(record));
  $('.save', card).addEventListener('click', () => {
    // The type keeps a browser from ever showing it as a page of this origin.
    const href = URL.createObjectURL(new Blob([new Uint8Array(payloadBytes(record))], { type: 'application/octet-stream' }));
    Object.assign(document.createElement('a'), { href, download: `${author.slice(0, 16)}-${timestamp}.payload` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 10_000);
  });
  return card;
}

/** @param {Offer} a @param {Offer} b */
const newestFirst = (a, b) => b.record.timestamp - a.record.timestamp || (a.record.authorPubkey < b.record.authorPubkey ? -1 : 1);

/** Returns the offers that are live, newest first, and lets the others go. */
function liveOffers() {
  const all = [...offers.values()].flat().sort(newestFirst);
  const horizon = now() - (settings?.ttlSeconds ?? 0);
  // Twice the cap leaves room for pinned authors, and still bounds a flood.
  const live = all.filter(({ record }, i) => record.timestamp >= horizon && i < Math.max(2 * settings.maxTotalEntries, settings.entries ?? 0));
  for (const { record: { authorPubkey: author } } of all.slice(live.length)) {
    offers.get(author)?.pop();
    if (offers.get(author)?.length === 0) offers.delete(author);
  }
  return live;
}

const liveRecords = () => liveOffers().length + [...withdrawals.values()].filter((timestamp) => now() - timestamp <= settings.ttlSeconds).length;

/** Each word must be in the payload, or be the start of the key. @param {Offer[]} all */
function matching(all) {
  const words = fold(search.value).split(/\s+/).filter(Boolean);
  return all.filter((offer) => words.every((word) => {
    if (word.length >= 6 && offer.record.authorPubkey.startsWith(word.replace(/^0x/, ''))) return true;
    // A whole key asks for that author, and not for others who quote it.
    return !/^(0x)?[0-9a-f]{64}$/.test(word) && (offer.words ??= fold(readable(offer.record).text)).includes(word);
  }));
}

/**
 * While someone is reading the list, new offers wait behind a button, so that nothing moves under
 * their eyes. An offer that has ended always goes at once.
 */
function isBeingRead() {
  const list = $('#list');
  return shown.length > 0 && (list.getBoundingClientRect().top < 0 || list.contains(document.activeElement) || $('details[open]', list) !== null);
}

/** @param {boolean} [asked] whether the visitor asked for the change */
function draw(asked = false) {
  const all = liveOffers();
  const matches = matching(all);
  let next = matches.slice(0, room);
  if (!asked && isBeingRead()) {
    const current = new Set(matches);
    next = shown.flatMap((offer) => {
      const successor = offers.get(offer.record.authorPubkey)?.[0];
      return current.has(offer) ? [offer] : successor && current.has(successor) && !shown.includes(successor) ? [successor] : [];
    });
  }
  const kept = new Set(next);
  const waiting = matches.slice(0, room).filter((offer) => !kept.has(offer) && offer.record.timestamp >= (next[0]?.record.timestamp ?? 0)).length;
  Object.assign($('#fresh'), { hidden: waiting === 0, textContent: waiting === 1 ? 'Show 1 new offer' : 'Show the new offers' });
  drawCards([...kept]);

  const searching = search.value.trim() !== '';
  $('#count').textContent = !listed ? 'Offers' : searching ? `${matches.length.toLocaleString('en')} of ${count(all.length, 'offer')}` : `${count(all.length, 'verified offer')}${all.length > 1 ? ', newest first' : ''}`;
  if (asked && searching) $('#found').textContent = $('#count').textContent;
  $('#more').hidden = matches.length <= shown.length + waiting;
  $('#empty').hidden = shown.length > 0 || waiting > 0;
  if (listed) explainEmptiness(searching);
}

/** Moves only the cards that must move, so that focus and selection stay. @param {Offer[]} next */
function drawCards(next) {
  const list = $('#list');
  const kept = new Set(next);
  const [hadFocus, opened] = [list.contains(document.activeElement), new Set()];
  for (const offer of shown.filter((old) => !kept.has(old))) {
    if (offer.card && $('details[open]', offer.card)) opened.add(offer.record.authorPubkey);
    offer.card?.remove();
    delete offer.card;
  }
  next.forEach((offer, i) => {
    offer.card ??= makeCard(offer.record);
    if (opened.has(offer.record.authorPubkey)) $('details', offer.card).setAttribute('open', '');
    $('time', offer.card).textContent = ago(offer.record.timestamp);
    if (list.children[i] !== offer.card) list.insertBefore(offer.card, list.children[i] ?? null);
  });
  shown = next;
  if (hadFocus && !list.contains(document.activeElement)) ($('.author', list) ?? search).focus({ preventScroll: true });
}

/** @param {string} title @param {string} text */
function sayEmpty(title, text) {
  $('#empty-title').textContent = title;
  $('#empty-text').textContent = text;
  $('#progress').hidden = true;
}

/** @param {boolean} searching */
function explainEmptiness(searching) {
  const withdrew = withdrawals.get(search.value.trim().toLowerCase().replace(/^0x/, ''));
  if (withdrew) sayEmpty('This offer was withdrawn', `Its author signed a withdrawal on ${date(withdrew)}.`);
  else if (searching) sayEmpty('No offer matches', 'The search covers the whole text of every offer, and its author’s key.');
  else sayEmpty('No offers yet', 'An offer appears here as soon as someone publishes it.');
}

let drawing = false;

/** Draws a burst of changes once, and leaves the browser most of its time. */
function drawSoon() {
  if (drawing) return;
  drawing = true;
  setTimeout(() => {
    drawing = false;
    draw();
  }, Math.min(100 + offers.size / 25, 1000));
}

/** @param {'loading' | 'live' | 'offline'} next */
function setState(next) {
  if (next === 'offline' && state !== 'offline') {
    const since = listed ? ` These offers are as of ${new Date().toLocaleTimeString(undefined, { timeStyle: 'short' })}, and may have changed.` : '';
    notice('offline', `The relay cannot be reached.${since} The page keeps trying.`);
  }
  if (next === 'live') notice('offline');
  state = next;
  $('#state').dataset.state = next;
  $('#state').textContent = { loading: 'Verifying', live: 'Live', offline: 'Offline' }[next];
}

// Following the relay

/** Reads /status. It gives null if the directory is off, and undefined if there is no answer. */
async function readStatus() {
  const response = await fetch(new URL('status', base), { signal: AbortSignal.timeout(20_000) }).catch(() => undefined);
  if (response && [401, 403, 404].includes(response.status)) { // The operator's proxy keeps it private.
    $('#about').hidden = true;
    return (settings = { ttlSeconds: 86400, clockSkewToleranceSeconds: 60, maxEntriesPerAuthor: 1, maxTotalEntries: 1e6 });
  }
  const s = (await response?.json().catch(() => undefined))?.signedDirectory;
  if (!s) return s;
  const off = s.now - Math.floor(Date.now() / 1000);
  skew = Math.abs(off) > SLACK ? off : 0;
  notice('clock', Math.abs(off) > 120 ? `This device’s clock is ${span(Math.abs(off))} ${off > 0 ? 'behind' : 'ahead of'} the relay’s. Ages are shown by the relay’s clock.` : undefined);
  notice('storage', s.storageError && 'The relay cannot store new offers just now.');
  const peers = s.peers.filter((/** @type {any} */ peer) => peer.connected).length;
  setFacts($('#facts'), {
    'Room for': count(s.maxTotalEntries, 'offer'),
    'An offer lasts': span(s.ttlSeconds),
    'Largest offer': count(s.maxEntryBytes, 'byte'),
    'For each key': count(s.maxEntriesPerAuthor, 'offer'),
    'For each address': `${s.publishRatePerMinute.toLocaleString('en')} a minute`,
    'Other relays': s.peers.length ? `${peers} of ${s.peers.length} connected` : 'none followed',
  });
  return (settings = s);
}

/** What a watch was started with, and would have to start again for. */
const terms = () => `${settings.ttlSeconds} ${settings.clockSkewToleranceSeconds} ${settings.maxEntriesPerAuthor}`;

/**
 * Lists the relay and follows it. The old offers stay until the new list is whole. It returns when
 * the relay has let go of records, as after a take-down or a wipe, since no feed tells of that.
 */
async function follow() {
  /** @type {typeof offers} */
  const held = new Map();
  /** @type {typeof withdrawals} */
  const ended = new Map();
  const [stop, began, started] = [new AbortController(), terms(), Date.now()];
  let forged = 0;
  const check = async () => {
    // The relay's count cannot be lower than the page's, unless records have gone.
    const before = offers === held ? liveRecords() : 0;
    const status = await readStatus();
    const shrunk = status && status.entries < Math.min(before, liveRecords());
    // A full relay evicts all the time, and is costly to list.
    const evicting = status?.entries >= status?.maxTotalEntries && Date.now() - started < 600_000;
    if (status === null || (status && began !== terms()) || (shrunk && !evicting)) stop.abort();
  };
  const checking = setInterval(check, 30_000);
  addEventListener('offline', () => stop.abort(), { signal: stop.signal });
  /** @param {number} verified */
  const onProgress = (verified) => {
    if (listed) return;
    const max = Math.max(settings.entries ?? 0, verified);
    sayEmpty('Checking signatures', `${verified.toLocaleString('en')} of about ${count(max, 'record')}`);
    Object.assign($('#progress'), { hidden: false, max: max || 1, value: verified });
  };
  const directory = new Directory(base, {
    ttlSeconds: settings.ttlSeconds,
    toleranceSeconds: settings.clockSkewToleranceSeconds + SLACK,
    timeoutSeconds: 120, // A page of the list takes that long on a poor phone line.
    now: () => now() * 1000,
  });
  try {
    for await (const event of directory.watch({ signal: stop.signal, onProgress })) {
      if (event.type === 'offer' || event.type === 'withdrawn') {
        take(event, held, ended);
      } else if (event.type === 'dropped' && event.reason === 'forged') {
        notice('forged', `This relay sent ${count(++forged, 'record')} with a false signature, which an honest relay never does. Such records are not shown.`);
      } else if (event.type === 'listed') {
        [offers, withdrawals, listed] = [held, ended, true];
        draw();
      } else if (event.type === 'down') {
        setState('offline');
      } else if (event.type === 'up') {
        if (state === 'offline') await check();
        if (!stop.signal.aborted) setState('live');
      }
    }
  } finally {
    clearInterval(checking);
  }
}

/** @param {WatchEvent & {record: SignedRecord}} event @param {Map<string, Offer[]>} held @param {Map<string, number>} ended */
function take({ type, record }, held, ended) {
  const author = record.authorPubkey;
  const older = (held.get(author) ?? []).filter((offer) => offer.record.timestamp < record.timestamp);
  held.delete(author);
  ended.delete(author);
  if (type === 'offer') held.set(author, [{ record }, ...older].slice(0, settings.maxEntriesPerAuthor));
  else ended.set(author, record.timestamp);
  if (ended.size > settings.maxTotalEntries) ended.delete(ended.keys().next().value ?? '');
  if (held === offers) drawSoon();
}

async function run() {
  for (;;) {
    const status = await readStatus();
    if (status) {
      if (!listed) setState('loading');
      notice('disabled');
      await follow();
      continue;
    }
    setState('offline');
    if (status === null) {
      notice('offline');
      notice('disabled', 'The operator has switched this directory off.');
    }
    await new Promise((resolve) => setTimeout(resolve, 2000 + 2000 * Math.random()));
  }
}

function searchFromAddress() {
  search.value = new URLSearchParams(location.search).get('q') ?? '';
  room = PAGE;
  draw(true);
}

$('#host').textContent = base.host + base.pathname.slice(0, -1);
$('.base').textContent = base.href.slice(0, -1);
copies($('[data-copy=commands]'), () => `${$('#commands').textContent}\n`);
let addressing = 0;
search.addEventListener('input', () => {
  room = PAGE;
  draw(true);
  clearTimeout(addressing); // Browsers limit how often a page may change its address.
  addressing = window.setTimeout(() => history.replaceState(null, '', search.value ? `?${new URLSearchParams({ q: search.value })}` : './'), 300);
});
$('#more').addEventListener('click', () => {
  const last = shown.at(-1);
  room += 4 * PAGE;
  draw(true);
  $('.author', (last && shown[shown.indexOf(last) + 1])?.card ?? $('#list')).focus();
});
$('#fresh').addEventListener('click', () => {
  draw(true);
  $('.author', $('#list'))?.focus();
});
addEventListener('keydown', (event) => {
  if (event.key !== '/' || event.ctrlKey || event.metaKey || document.activeElement === search) return;
  event.preventDefault();
  search.focus();
});
addEventListener('popstate', searchFromAddress);
addEventListener('scroll', () => $('#fresh').hidden || drawSoon());
setInterval(drawSoon, 5000);
searchFromAddress();

run().catch(() => {
  // A watch fails only for want of WebCrypto. Unverified offers are never shown.
  Object.assign($('#state'), { textContent: 'Cannot verify' }).dataset.state = 'offline';
  const cause = isSecureContext ? 'This browser cannot check Ed25519 signatures; a current one can.' : 'Browsers check signatures only on https and on localhost.';
  sayEmpty('The offers cannot be verified here', `${cause} To list them from a terminal, run: signeddir list --relay ${base.href.slice(0, -1)}`);
});
