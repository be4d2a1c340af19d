import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { fitsItsWindow, open, phone, screenshot } from '../../../../../internal/testkit/browser/launch.js';
import { sign } from '../client.js';
import { keyOf, record, relay, vectors } from './stage.mjs';

const market = () => relay({},
  record('ann', 30, 'Apples, 3 a kilo. Picked this week; collect at the north gate.'),
  record('bob', 400, '{"service":"translation","pairs":["de-en","fr-en"],"price":{"amount":"0.04","currency":"USDC","per":"word"}}'),
  record('cy', 5000, 'Crème brûlée for events\nFrom 40 portions, with two days of notice.'),
  record('di', 30000, `GPU hours, by the day or the week. ${'Every machine is tested before it is handed over. '.repeat(12)}Ask for the zebra discount.`));

const sees = (page, text) => page.getByText(text).first().waitFor();
const isIn = (page, state) => page.getByRole('status').filter({ hasText: state }).waitFor();

/** Waits until the list has exactly these offers, given by their first words. */
const lists = (page, ...starts) => page.waitForFunction((want) => {
  const got = [...document.querySelectorAll('.payload')].map(({ textContent }) => textContent);
  return got.length === want.length && want.every((start, i) => got[i].startsWith(start));
}, starts);

test('the client gives every signature vector its verdict in Chromium', async (t) => {
  const page = await open(t, `${(await relay()).url}/`);
  const cases = vectors.filter(({ op }) => op === 'verify');
  const verdicts = await page.evaluate(async (records) => Promise.all(records.map((await import('./client.js')).verify)), cases.map(({ record }) => record));
  assert.deepEqual(cases.filter(({ valid }, i) => verdicts[i] !== valid).map(({ name }) => name), []);
});

test('an empty relay says what it is, under a prefix typed with no slash, and stays live', async (t) => {
  const a = await relay();
  const page = await open(t, a.url);
  await isIn(page, 'Live');
  await sees(page, 'No offers yet');
  await sees(page, `--relay ${a.url}`);
  await screenshot(page, 'relay-empty');

  await a.add(record('ann', 20, 'apples'), record('bob', 30, 'pears'));
  await lists(page, 'apples', 'pears');
  await a.add(record('bob', 10, 'plums'));
  await lists(page, 'plums', 'apples');
  await a.add(record('ann', 5, ''));
  await lists(page, 'plums');
  await page.goto(`${a.url}/?q=${(await keyOf('ann')).author}`);
  await sees(page, 'This offer was withdrawn');
});

test('it says when it is not live, and catches up after a 502 and after a wipe', async (t) => {
  const a = await market();
  const page = await open(t, `${a.url}/`);
  await isIn(page, 'Live');
  await screenshot(page, 'relay-desktop');
  await a.down();
  await isIn(page, 'Offline');
  await sees(page, 'may have changed');
  await screenshot(page, 'relay-offline');
  await a.add(record('ann', 1, ''), record('ed', 100, 'Eggs'));
  await page.waitForResponse((response) => response.status() === 502);
  await a.up();
  await isIn(page, 'Live');
  await lists(page, 'Eggs', '{"service"', 'Crème', 'GPU');
  assert.equal(await page.locator('.notice').count(), 0);

  await a.wipe();
  await a.add(record('fay', 100, 'Figs'));
  await lists(page, 'Figs');

  await page.context().setOffline(true);
  await isIn(page, 'Offline');
  await page.route('**/status', (route) => route.fulfill({ status: 403 })); // Some operators keep it private.
  await a.add(record('gus', 50, 'Grapes'));
  await page.context().setOffline(false);
  await lists(page, 'Grapes', 'Figs');
  await isIn(page, 'Live');
});

test('an offer goes when it expires', async (t) => {
  const page = await open(t, `${(await market()).url}/`);
  await isIn(page, 'Live');
  await page.route('**/status', (route) => route.abort()); // or the page would go by the relay's clock
  await page.clock.setSystemTime(Date.now() + 60_000_000);
  await lists(page, 'Apples', '{"service"', 'Crème');
});

test('any offer of a full directory can be found, and new ones do not move what is being read', async (t) => {
  const a = await relay();
  await a.fill();
  const page = await open(t, `${a.url}/`);
  await sees(page, '10,000 verified offers');
  await screenshot(page, 'relay-full');
  const search = page.getByRole('searchbox');
  await search.fill('CRATE 09999');
  await lists(page, 'Lot 09999');
  await search.fill(`0x${(await keyOf('5000')).author.toUpperCase()}`);
  await lists(page, 'Lot 05000');
  await search.fill('bananas');
  await sees(page, 'No offer matches');
  await search.fill('');
  await page.getByRole('button', { name: 'Show more' }).click();
  await sees(page, 'Lot 00124');

  await a.add(sign(await keyOf('ann'), 'Brand new'), sign(await keyOf('25'), ''));
  await page.getByText('Lot 00025').waitFor({ state: 'detached' });
  assert.equal(await page.getByText('Brand new').count(), 0);
  await page.getByRole('button', { name: 'Show 1 new offer' }).click();
  await sees(page, 'Brand new');
});

test('it works by keyboard', async (t) => {
  const page = await open(t, `${(await market()).url}/`, { colorScheme: 'dark', permissions: ['clipboard-read', 'clipboard-write'] });
  await isIn(page, 'Live');
  const search = async (text) => {
    await page.keyboard.press('/');
    await page.keyboard.press('ControlOrMeta+a');
    await page.keyboard.type(text);
  };
  await search('creme');
  await lists(page, 'Crème');
  await search('zebra');
  await lists(page, 'GPU');
  for (const key of ['Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
  await sees(page, 'zebra discount');
  for (const key of ['Tab', 'Enter']) await page.keyboard.press(key);
  await sees(page, 'Copied');
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), (await keyOf('di')).author);
  await search('translation');
  await lists(page, '{"service":"translation","pairs"');
  for (const key of ['Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
  await lists(page, '{\n  "service": "translation",\n  "pairs": [\n    "de-en",');
  await screenshot(page, 'relay-dark');
});

test('it fits a phone, and payloads stay text', async (t) => {
  const a = await market();
  const page = await open(t, `${a.url}/`, phone);
  await isIn(page, 'Live');
  await screenshot(page, 'relay-phone', { fullPage: true });
  const markup = '<img src=x onerror=alert(1)><script>alert(2)</script><a href="javascript:alert(3)">x</a>';
  const binary = new Uint8Array([0, 0xff, 0xfe, 0x1b]);
  await a.add(record('x', 1, markup), record('y', 2, `\u202e\x1b${'W'.repeat(8000)}`), record('z', 3, binary));
  await lists(page, markup, '\\u202e\\u001bWWW', 'Not text; in hex: 00 ff fe 1b', 'Apples', '{', 'Crème', 'GPU');
  assert.equal(await page.locator('.payload *').count(), 0);
  await page.locator('summary').nth(2).tap();
  const saved = page.waitForEvent('download');
  await page.getByRole('button', { name: 'Save the payload' }).tap();
  assert.deepEqual(new Uint8Array(readFileSync(await (await saved).path())), binary);
  await a.down();
  await isIn(page, 'Offline');
  await page.evaluate(() => scrollTo(0, 0));
  await screenshot(page, 'relay-phone-offline');
  await page.locator('summary').nth(1).tap();
  await fitsItsWindow(page);
});

test('a forged record is not shown, and neither is any where the browser cannot verify', async (t) => {
  const page = await open(t, `${(await market()).url}/`);
  await page.route('**/v1/records?*', async (route) => {
    const json = await (await route.fetch()).json();
    json.records[0].payload = btoa('Apples, free');
    await route.fulfill({ json });
  });
  await page.reload();
  await sees(page, '1 record with a false signature');
  await lists(page, '{"service"', 'Crème', 'GPU');

  await page.addInitScript(() => delete Crypto.prototype.subtle);
  await page.reload();
  await sees(page, 'The offers cannot be verified here');
  await lists(page);
});
