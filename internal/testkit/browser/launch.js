// Opens pages in Chromium, for scripts of node:test that browser.Run starts.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after } from 'node:test';
import { chromium } from 'playwright-core';

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ['--disable-gpu', '--disable-quic'],
  timeout: 180_000,
});
after(() => browser.close());

/** Options of `open` for a small phone. */
export const phone = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true, deviceScaleFactor: 2 };

/**
 * Opens a URL in a profile of its own, until the test ends. The test fails if the
 * page throws, opens a dialog, breaks its content security policy, or asks for
 * anything from another origin.
 * @param {import('node:test').TestContext} t
 * @param {string} url
 * @param {import('playwright-core').BrowserContextOptions} [options]
 */
export async function open(t, url, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 860 }, ...options });
  // A loaded machine is slow, and that is no failure.
  context.setDefaultTimeout(1000 * Number(process.env.SIGNEDDIR_BROWSER_SECONDS ?? 120));
  const page = await context.newPage();
  /** @type {string[]} */
  const faults = [];
  page.on('pageerror', (error) => faults.push(`it threw ${error.stack}`));
  page.on('dialog', (dialog) => faults.push(`it opened the dialog ${dialog.message()}`) && dialog.dismiss());
  page.on('console', (message) => message.text().includes('Content Security Policy') && faults.push(message.text()));
  page.on('request', (request) => new URL(request.url()).origin === new URL(url).origin || faults.push(`it asked for ${request.url()}`));
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

/**
 * Requires that nothing makes the page scroll sideways.
 * @param {import('playwright-core').Page} page
 */
export async function fitsItsWindow(page) {
  const width = await page.evaluate(() => document.documentElement.scrollWidth);
  assert.ok(width <= (page.viewportSize()?.width ?? 0), `the page is ${width} pixels wide`);
}

/**
 * Saves a picture of the page, if SIGNEDDIR_SCREENSHOTS names a folder.
 * @param {import('playwright-core').Page} page
 * @param {string} name
 * @param {import('playwright-core').PageScreenshotOptions} [options]
 */
export async function screenshot(page, name, options = {}) {
  const folder = process.env.SIGNEDDIR_SCREENSHOTS;
  if (folder) await page.screenshot({ path: join(folder, `${name}.png`), ...options });
}
