// page_checks.js CHECK PAGE [ARGUMENT...]: uses a page as a person would. The truth is that of generate.c.
'use strict';
const assert = require('assert/strict');
const fs = require('fs');
const {withBrowser} = require('./browser');

const US = 1000, WAITING = '#e8710a', COMPLETE = '#009e73', APPLICATION = '#eceff3';
/** With 4 ranks a step takes 339 us, and the first begins at 10 us. Step 10 of 20 is the one of 5 ms. */
const stepBegin = step => (10 + 339 * step) * US;

const settle = page => page.evaluate(() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done))));
const seconds = async (page, id) => Number(await page.inputValue(`#${id}`));
const near = (value, expected, slack) => assert(Math.abs(value - expected) <= slack, `${value} is not ${expected} ± ${slack}`);

/** The window that the fields show, in ns. */
async function shown(page) {
  await settle(page);
  return {start: await seconds(page, 'start') * 1e9, duration: await seconds(page, 'duration') * 1e9};
}

/** Where a time lies in a rank's row, on the screen, and the colour there. */
async function spot(page, rank, time, type = 'calls', level = 0) {
  await page.locator('#lanes').scrollIntoViewIfNeeded();
  await settle(page);
  return page.evaluate(([rank, time, type, level]) => {
    const {canvas, layout, view, width, scroller} = window.page.timeline, box = canvas.getBoundingClientRect();
    const row = layout.byRank.get(rank).rows.filter(({track}) => track.head.type === type)[level];
    scroller.scrollTop = row.y - 40;
    window.page.timeline.draw();
    const x = box.width - width + (time - view.start) / view.duration * width, y = row.y + row.height - 2 - scroller.scrollTop;
    const [red, green, blue] = canvas.getContext('2d').getImageData(x, y, 1, 1).data;
    return {x: box.left + x, y: box.top + y, color: `#${(1 << 24 | red << 16 | green << 8 | blue).toString(16).slice(1)}`};
  }, [rank, time, type, level]);
}

async function tipAt(page, ...where) {
  const {x, y} = await spot(page, ...where);
  await page.mouse.move(x, y);
  return (await page.innerText('#tip')).replace(/\s+/g, ' ');
}

async function clickCell(page, row, column, side) {
  const {x, y, side: pixels} = await page.evaluate(() => window.page.matrix.box);
  await page.click('#matrix', {position: {x: x + (column + 0.5) * pixels / side, y: y + (row + 0.5) * pixels / side}});
}

const column = (page, title) => page.$$eval('#table tr', (rows, title) => {
  const at = [...rows[0].cells].findIndex(cell => cell.textContent === title);
  return rows.slice(1).map(row => row.cells[at].textContent);
}, title);

const rowLabels = (page, rank) => page.evaluate(rank => window.page.timeline.layout.byRank.get(rank).rows.map(row => row.label), rank);

const checks = {
  async navigate(open, file) {
    const page = await open(file), whole = await shown(page), anchor = 3000 * US, {x, y} = await spot(page, 0, anchor);
    near(whole.duration, stepBegin(20) + 4711 * US, 1);
    await page.mouse.move(x, y);
    await page.mouse.wheel(0, -400);
    await page.waitForFunction(() => location.hash.includes('duration='));
    const zoomed = await shown(page);
    near(zoomed.duration, whole.duration / Math.E, 10);
    near((await spot(page, 0, anchor)).x, x, 2);

    await page.mouse.down();
    await page.mouse.move(x - 100, y, {steps: 3});
    await page.mouse.up();
    near((await spot(page, 0, anchor)).x, x - 100, 2);

    for (const [key, text] of [['d', '500us'], ['s', '0.001'], ['r', '1-2']]) {
      await page.keyboard.press(key);
      await page.keyboard.type(`${text}\n`);
    }
    await page.waitForFunction(() => location.hash === '#start=0.001&duration=0.0005&ranks=1-2');
    const second = await open(file, new URL(page.url()).hash);
    assert.deepEqual(await shown(second), {start: 1e6, duration: 5e5});
    assert.deepEqual(await second.evaluate(() => [...window.page.timeline.layout.byRank.keys()]), [1, 2]);

    await second.keyboard.press('d');
    await second.keyboard.type('soon\n');
    assert.equal(await second.getAttribute('#duration', 'aria-invalid'), 'true');
    await second.keyboard.press('Escape');
    await second.keyboard.press('0');
    assert.deepEqual(await shown(second), whole);
  },

  async hover(open, file) {
    const begin = stepBegin(3), page = await open(file, `#start=${begin}ns&duration=339us`);
    // Rank 0 is ready at 108 us, and rank 1 sends to it at 306 us.
    assert.equal((await spot(page, 0, begin + 50 * US)).color, APPLICATION);
    assert.equal((await spot(page, 0, begin + 200 * US)).color, WAITING);
    assert.equal((await spot(page, 0, begin + 308 * US)).color, COMPLETE);
    assert.match(await tipAt(page, 0, begin + 200 * US),
      /^MPI_Waitall Rank 0 on node0.* Duration 208 µs Waiting 198 µs for rank 1 \(late sender\) .*exchange Source ring\.c:24$/);
    assert.match(await tipAt(page, 1, begin + 304.7 * US), /^MPI_Isend .*\(4,000 bytes\) to rank 2 Tag 0 .*ring\.c:20$/);
    assert.match(await tipAt(page, 0, begin + 200 * US, 'requests', 1), /^MPI_Irecv request .*Duration 214 µs Received 1000 B from rank 1/);
    const counts = () => page.evaluate(() => window.page.timeline.arrows.length);
    assert.equal(await counts(), 8);
    await page.uncheck('input[name=messages]');
    await settle(page);
    assert.equal(await counts(), 0);
    const onPath = await page.evaluate(time => window.page.timeline.view.trace.tracks
      .filter(track => track.head.type === 'path' && track.nearest(time, 0) >= 0).map(track => track.head.rank), begin + 200 * US);
    assert.deepEqual(onPath, [1]);
  },

  async clicks(open, file) {
    const page = await open(file), stall = stepBegin(10) + 2500 * US;
    assert.match(await page.innerText('#findings li'), /rank 1\b/i);
    await page.click('#findings button');
    const {rank, begin, end} = await page.evaluate(() => window.page.timeline.view.focus);
    assert(begin < stall && stall < end && end - begin < 5100 * US, `rank ${rank}, ${begin} to ${end}`);

    await clickCell(page, 2, 3, 4);
    await settle(page);
    assert.equal(await page.inputValue('#ranks'), '2,3');
    await page.selectOption('#metric', 'Wait');
    await clickCell(page, 1, 0, 4);
    assert.deepEqual(await page.evaluate(() => window.page.timeline.view.focus),
      {rank: 0, begin: stepBegin(10) + 108 * US, end: stepBegin(10) + 5016 * US});

    await page.click('#table th:has-text("Calls") button');
    assert.deepEqual((await column(page, 'Calls')).slice(0, 4), ['160', '160', '80', '80']);
    await page.click('#table th:has-text("Calls") button');
    assert.deepEqual((await column(page, 'Calls')).slice(-4), ['80', '80', '160', '160']);
  },

  async extras(open, file) {
    const begin = stepBegin(2), page = await open(file, `#start=${begin}ns&duration=339us&counters=1`);
    assert.match(await tipAt(page, 0, begin + 330 * US), /^MPI_Allreduce Rank 0 on <i>node0.* Communicator <\/script><b> /);
    await page.click('#tabs button:has-text("Comm")');
    assert.match(await page.innerText('#table'), /<\/script><b>/);
    assert.match(await page.innerText('h1'), /^ring<img src=x>&\\xff/);
    assert.equal(await page.locator('b, img, #tip i, #table i').count(), 0);

    assert.match(await tipAt(page, 0, begin + 50 * US), /^polls muted .*Duration 70\.0 µs/);
    assert.match(await tipAt(page, 1, begin + 200 * US, 'zones'), /^solve<double> .*Duration 298 µs/);
    assert.match(await tipAt(page, 1, begin + 20 * US, 'zones', 1), /^pack .*Duration 30\.0 µs/);
    assert.match(await tipAt(page, 1, begin + 20 * US, 'frames'), /^iteration 2 of step .*Duration 339 µs/);
    assert.match(await tipAt(page, 1, begin + 63 * US, 'locks'), /^mutex wait .*7\.00 µs Mutex 0x1234/);
    assert.match(await tipAt(page, 1, begin + 10 * US, 'samples'), /^pack .*Stack pack ring\.c:12 main ring\.c:48/);
    const counters = [];
    for (let level = 1; level < 4; level++) counters.push((await tipAt(page, 0, begin + 200 * US, 'counters', level)).split(' Rank')[0]);
    assert.deepEqual(counters, ['open requests: 4', 'live heap bytes: 1.50 KiB', 'resident memory: 3.00 MiB']);
    assert.match(await page.innerText('#legend'), /polls muted.*marks/s);

    await page.hover('#flame div:text-is("solve<double>")');
    assert.match(await page.innerText('#tip'), /240 samples \(75\.0%\)/);
    await page.click('#flame div:text-is("pack")');
    assert.deepEqual(await page.locator('#flame div').allInnerTexts(), ['all', 'main', 'pack']);
    assert.match(await page.innerText('#slowest'), /Of 19, the slowest is iteration 10, with 5\.04 ms/);
    await page.click('#slowest button');
    assert.equal((await page.evaluate(() => window.page.timeline.view.focus)).begin, stepBegin(10));
  },

  /** The overview and the detail of one input agree, and the detail's shortcuts agree with a plain sum. */
  async overview(open, file, detailed) {
    const [coarse, fine] = [await open(file), await open(detailed)];
    assert.match(await coarse.innerText('#overview-note'), /Overview only.*--start 0 --duration/);
    assert(await fine.isHidden('#overview-note'));
    const shares = page => page.evaluate(() => {
      const {meta, tracks} = window.page.timeline.view.trace, step = (meta.end - meta.begin) / 7;
      return tracks.filter(track => track.head.type === 'calls').flatMap(track => {
        const times = new Float64Array(7 * track.layers);
        track.times(meta.begin, step, 7, times);
        return [...times].map(time => time / step);
      });
    });
    const plain = await fine.evaluate(() => {
      const {meta, tracks, shapes} = window.page.timeline.view.trace, step = (meta.end - meta.begin) / 7;
      return tracks.filter(track => track.head.type === 'calls').flatMap(({begin, end, value, shape, layers}) => {
        const sums = new Array(7 * layers).fill(0);
        const add = (kind, from, to) => {
          for (let n = 0; n < 7; n++) sums[n * layers + kind] += Math.max(0, Math.min(to, (n + 1) * step) - Math.max(from, n * step)) / step;
        };
        begin.forEach((from, i) => [add(0, from, from + value[i]), add(shapes.kind[shape[i]], from + value[i], end[i])]);
        return sums;
      });
    });
    assert(plain[0] > 0.4, 'rank 0 waits for most of the time');
    (await shares(fine)).forEach((share, i) => near(share, plain[i], 1e-9));
    (await shares(coarse)).forEach((share, i) => near(share, plain[i], 0.004));
  },

  /** The page of `between zones`: see tests/programs/between.cpp. */
  async zones(open, file) {
    const page = await open(file);
    assert((await rowLabels(page, 1)).includes('side <b> zones'));
    assert.match(await page.innerText('#slowest'), /^Of 19, the slowest/);
    await page.click('#slowest button');
    const {rank, begin, end} = await page.evaluate(() => window.page.timeline.view.focus);
    assert.match(await tipAt(page, rank, (begin + end) / 2, 'frames'), /^iteration \d+ of app::Solver::step/);
    assert.match(await tipAt(page, rank, begin + 1000 * US, 'zones'), /^app::Solver::step Rank 0/);
    await page.setViewportSize({width: 60, height: 400});
    await settle(page);
  },

  /** The boxes of a symbol in the flame graph stand for this many samples. */
  async flame(open, file, symbol, samples) {
    const page = await open(file);
    let sum = 0;
    for (const box of await page.locator(`#flame div:text-is("${symbol}")`).all()) {
      await box.hover();
      sum += Number((await page.innerText('#tip')).match(/Inclusive\s+(\d+)/)[1]);
    }
    assert.equal(sum, Number(samples));
  },

  /** Calls without durations show even where they are too many to be drawn singly, and no time is claimed. */
  async untimed(open, file) {
    const page = await open(file);
    assert.match(await page.innerText('#status'), /shown\. Zoom in for single calls/);
    assert.match(await page.innerText('#legend'), /durations unknown/);
    assert(await page.isHidden('#shares-section'));
    const times = await page.evaluate(() => {
      const {begin} = window.page.timeline.view.trace.tracks.find(({head}) => head.type === 'calls');
      return [begin[begin.length >> 1], begin[1] / 2];
    });
    const colors = [];
    for (const time of times) colors.push((await spot(page, 0, time)).color);
    assert.deepEqual(colors.map(color => color === APPLICATION), [false, true]);
  },

  /** The job makes its calls once the gate is open. */
  async follows(open, address, gate, calls) {
    const page = await open(address);
    assert.equal(await page.innerText('#live'), 'live');
    fs.writeFileSync(`${gate}/start.open`, '');
    await page.waitForSelector(`#facts:has-text("${calls} calls")`);
    assert.equal(await page.innerText('#live'), 'live');
    assert.doesNotMatch(await page.innerText('#findings'), /without MPI_Finalize/);
    fs.writeFileSync(`${gate}/end.open`, '');
    await page.waitForSelector('#live:text("recording ended")');
    assert.doesNotMatch(await page.innerText('#notes'), /unfinished/);
  },

  async says(open, file, pattern) {
    assert.match(await (await open(file)).innerText('body'), new RegExp(pattern, 's'));
  },

  /** The served file holds the start of whole, and gets the rest here. */
  async live(open, address, served, whole) {
    const page = await open(address, '#start=0.001&duration=0.0005');
    assert.equal(await page.innerText('#live'), 'live');
    const before = await page.innerText('#facts');
    fs.appendFileSync(served, fs.readFileSync(whole).subarray(fs.statSync(served).size));
    await page.waitForSelector('#live:text("recording ended")');
    assert.match(await page.innerText('#facts'), /120,000 calls/);
    assert.doesNotMatch(before, /120,000/);
    assert.deepEqual(await shown(page), {start: 1e6, duration: 5e5});
  },
};

const [check, ...rest] = process.argv.slice(2);
withBrowser(open => checks[check](open, ...rest)).catch(error => {
  console.error(error);
  process.exit(1);
});
