// A buyer uses the pages of the demo, to which buyer_test.go adds 30 listings.
import assert from 'node:assert/strict'
import { test } from 'node:test'

import { fitsItsWindow, open, phone, screenshot } from '../../../testkit/browser/launch.js'

const url = process.env.URL

const follow = (page, name) => page.getByRole('link', { name, exact: true }).first().click()
const titles = (page) => page.locator('article h3').allInnerTexts()

async function shows(page, ...texts) {
  await page.waitForLoadState()
  const shown = (await page.locator('main').innerText()).replace(/\s+/g, ' ')
  for (const text of texts) assert.ok(shown.includes(text), `${page.url()} does not show "${text}" in: ${shown}`)
}

async function submit(page, label, text) {
  await page.getByLabel(label).fill(text)
  await Promise.all([page.waitForEvent('load'), page.getByLabel(label).press('Enter')])
}

test('a buyer finds a listing, and learns how to pay and get in touch', async (t) => {
  const page = await open(t, url)
  await submit(page, 'Search', 'OCR invoices')
  assert.deepEqual(await titles(page), ['OCR for scanned invoices'])
  await shows(page, 'USDC on Base', 'Demo Scans', 'You must show: domain (verified)')
  await follow(page, 'OCR for scanned invoices')
  await shows(page, '0.4 USDC', 'evm-erc20:8453:USDC', 'domain (verified)', 'DE, FR', 'Cancellation Not allowed')
  assert.equal(await page.locator('a[href="https://scans.example/dacs"]').count(), 1)
  await follow(page, 'evm-erc20:8453:USDC')
  await shows(page, '1 active listing,', 'OCR for scanned invoices')
})

test('a price limit has a currency, counts the minimum, and survives a tag', async (t) => {
  const page = await open(t, url)
  await submit(page, 'Highest price', '0.5')
  assert.deepEqual(await titles(page), [])
  assert.equal(await page.getByLabel('Currency').inputValue(), 'DEM')
  await submit(page, 'Highest price', '2')
  assert.deepEqual(await titles(page), ['Translate a document', 'Hourly weather forecast'])
  await shows(page, '0.25 DEM per page, minimum charge 1 DEM')
  await follow(page, 'json')
  await shows(page, '1 active listing,', 'Hourly weather forecast')
  assert.equal(await page.getByLabel('Highest price').inputValue(), '2')
})

test('an older version points to the newer', async (t) => {
  const page = await open(t, url + '?q=redact')
  await page.locator('article', { hasText: 'version 2 is newer' }).getByRole('link').first().click()
  await shows(page, '4 DEM', 'gives no address at which to reach the seller')
  await follow(page, 'version 2')
  await shows(page, '3 DEM', 'https://scans.example/dacs')
})

test('the next page is a few keys away', async (t) => {
  const page = await open(t, url)
  let presses = 0
  for (; presses < 16 && !(await page.locator('a[rel=next]:focus').count()); presses++) await page.keyboard.press('Tab')
  assert.ok(presses < 16, 'Tab does not reach the next page')
  await Promise.all([page.waitForEvent('load'), page.keyboard.press('Enter')])
  await shows(page, '25 to 37 of 37')
})

test('a seller has a reputation, and listings that are not on sale say why', async (t) => {
  const page = await open(t, url + 'sellers/')
  await follow(page, 'Demo Translations')
  await shows(page, '2 of 2 deals completed', '4.5 of 5', 'From 2 signed ratings', '4 DEM', '2 verified deals with 2 buyers', 'not valid until 1 Jan 2040')
  await follow(page, 'Proofread a manuscript')
  await shows(page, 'Do not buy', 'Revoked on 21 Sep 2026: “Key compromised, do not pay”')
  assert.equal(await page.locator('a[href^="https:"]').count(), 0)
})

test('a job id leads to its deals, and a deal to its evidence', async (t) => {
  const page = await open(t, url + 'deal')
  await submit(page, 'Job id or address', ' job-1001 ')
  await shows(page, '3 deals with this job id', 'Demo Scans', 'with an unknown seller')
  await page.getByRole('link', { name: 'Demo Translations' }).click()
  await shows(page, 'Both copies cite', 'partial-refund; 0.5 DEM', 'Fast, and the layout survived.')
  assert.equal(await page.locator('.verdict.good').count(), 1)
  assert.deepEqual(await page.locator('.tree > li:has(> a:text("Vetting record")) > .tree a').allInnerTexts(), ['Verify result', 'Attestation'])
  assert.equal(await page.locator('.tree .tree .tree a').innerText(), 'Attestation')
})

test('only a deal that was completed is green', async (t) => {
  const page = await open(t, url)
  for (const [job, ...texts] of [
    ['job-1006', 'Failed through the fault of the seller This record is verified'],
    ['job-1002', 'Not verified', "Buyer's copy Says: Failed through the fault of the seller", "Seller's copy Says: Completed"],
    ['job-1008', 'Not verified', 'invalid evidence: the signature does not verify'],
  ]) {
    await page.goto(url + 'deal?jobId=' + job)
    await page.locator('.rows a').click()
    await shows(page, ...texts)
    assert.equal(await page.locator('.verdict.good').count(), 0)
    await screenshot(page, 'dacs-' + job, { fullPage: true })
  }
})

for (const [device, options] of [['desktop', undefined], ['phone', phone]]) {
  test(`each page fits a ${device}`, async (t) => {
    const page = await open(t, url + '?q=demo', options)
    for (const [name, link] of [['listings', 'OCR for scanned invoices'], ['listing', 'Sellers'], ['sellers', 'Demo Translations'], ['seller', 'job-1001'], ['deal', 'Status']]) {
      await page.waitForLoadState()
      await fitsItsWindow(page)
      await screenshot(page, `dacs-${name}-${device}`, { fullPage: true })
      await follow(page, link)
    }
  })
}
