// Opens pages in headless Chromium, and fails on any error in them or any request that leaves them.
'use strict';
const assert = require('assert');
const {execFileSync} = require('child_process');
const {pathToFileURL} = require('url');
const {chromium} = require('playwright-core');

/** Runs work(open), where open(fileOrAddress, hash) gives a page that is ready. */
async function withBrowser(work) {
  const executablePath = execFileSync('sh', ['-c', 'command -v chromium'], {encoding: 'utf8'}).trim();
  const browser = await chromium.launch({executablePath});
  const faults = [];
  const open = async (place, hash = '') => {
    const address = place.startsWith('http://127.0.0.1:') ? place : pathToFileURL(place).href;
    const page = await browser.newPage({viewport: {width: 1400, height: 1000}});
    page.setDefaultTimeout(90000);
    page.on('pageerror', error => faults.push(error.stack));
    page.on('console', message => message.type() === 'error' && faults.push(message.text()));
    page.on('request', request => request.url().startsWith(address) || faults.push(`request for ${request.url()}`));
    await page.goto(address + hash);
    await page.waitForSelector('body[data-state]');
    return page;
  };
  try {
    await work(open);
  } finally {
    await browser.close();
    if (faults.length) console.error(faults.join('\n'));
  }
  assert.deepEqual(faults, []);
}

module.exports = {withBrowser};
