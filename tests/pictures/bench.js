// bench.js BUILD: how long a page with 5 million calls takes to write, to open and to redraw.
'use strict';
const {execFileSync} = require('child_process');
const fs = require('fs');
const os = require('os');
const path = require('path');
const {withBrowser} = require('./browser');

const CALLS = 5e6, OPEN_TARGET_S = 3, REDRAW_TARGET_MS = 50;
const build = process.argv[2], folder = fs.mkdtempSync(path.join(os.tmpdir(), 'bench-page.'));

/** From the whole run down to microseconds. Reading a pixel makes the browser finish its drawing. */
function timeRedraws() {
  const {timeline} = window.page, {view, canvas} = timeline, {begin, end} = view.trace.meta, times = [];
  for (let duration = end - begin; duration > 5000; duration /= 1.5) {
    const tries = [0.2, 0.5, 0.8].map(share => {
      view.setWindow(begin + (end - begin - duration) * share, duration);
      const began = performance.now();
      timeline.draw();
      canvas.getContext('2d').getImageData(0, 0, 1, 1);
      return performance.now() - began;
    });
    times.push(tries.sort((a, b) => a - b)[1]);
  }
  return times.sort((a, b) => a - b);
}

async function measure(open, ranks) {
  const [recording, file] = ['ring.mpitrace', 'ring.html'].map(name => path.join(folder, name));
  execFileSync(`${build}/pictures/generate`, [recording, ranks, Math.ceil(CALLS / 6 / ranks), 'noisy']);
  const began = Date.now();
  execFileSync(`${build}/mpitrace-bpf`, ['show', recording, '-o', file, '--no-browser'], {stdio: 'ignore'});
  const written = (Date.now() - began) / 1000, page = await open(file);
  const {opened, calls, bins} = await page.evaluate(() => {
    const {calls, bins} = window.page.timeline.view.trace.meta;
    return {opened: performance.now() / 1000, calls, bins};
  });
  const times = await page.evaluate(timeRedraws), worst = times.at(-1);
  const verdict = met => met ? 'met' : 'MISSED';
  console.log(`${ranks} ranks, ${calls} calls${bins ? ' (OVERVIEW ONLY)' : ''}: ` +
    `${(fs.statSync(file).size / 1e6).toFixed(0)} MB written in ${written.toFixed(1)} s\n` +
    `  opens in ${opened.toFixed(2)} s (target ${OPEN_TARGET_S} s: ${verdict(opened <= OPEN_TARGET_S)})\n` +
    `  redraws in ${times[times.length >> 1].toFixed(0)} ms at the median zoom and ${worst.toFixed(0)} ms at the worst ` +
    `(target ${REDRAW_TARGET_MS} ms: ${verdict(worst <= REDRAW_TARGET_MS)})`);
  await page.close();
}

withBrowser(async open => {
  for (const ranks of process.argv.length > 3 ? process.argv.slice(3) : [4, 64, 1024]) await measure(open, ranks);
}).finally(() => fs.rmSync(folder, {recursive: true}));
