// Paints the rows of the timeline: single spans where they can be told apart, and else each kind's share.
'use strict';

/**
 * @typedef {object} Scene one frame's means and measures. x counts from the left edge of the plot.
 * @property {CanvasRenderingContext2D} pen
 * @property {Trace} trace
 * @property {number} start
 * @property {number} end
 * @property {number} width
 * @property {number} top the first y of the layout that is in sight
 * @property {number} height
 * @property {(time: number) => number} x
 */

/** These two bound the work of one frame, whatever the trace holds. */
const MOST_RECTANGLES = 12000, MOST_CELLS = 32000;
const LABEL_STEP = 36;

const raster = document.createElement('canvas');

/** @param {string} color "#rrggbb" */
function rgbOf(color) {
  return [1, 3, 5].map(at => parseInt(color.slice(at, at + 2), 16));
}

/** @param {Trace} trace @param {Track} track @param {number} i */
function spanName({meta, shapes}, track, i) {
  return track.head.type === 'frames' ? `iteration ${track.value[i]}` : meta.texts[shapes.columns.name[track.shape[i]]];
}

/** @param {Trace} trace @param {Track} track @param {number} i */
function spanColor({meta, shapes}, track, i) {
  const {type} = track.head, shape = track.shape[i];
  if (type === 'zones' || type === 'samples') return meta.pastels[shapes.columns.name[shape] % meta.pastels.length];
  if (type === 'frames' && track.value[i] % 2) return '#dfe4ea';
  return meta.kinds[shapes.kind[shape]].color;
}

/**
 * Stacks one column's shares from the bottom of its row. A pixel that several kinds share gets their mix.
 * @param {Uint32Array} pixels @param {number} at the bottom pixel @param {number} pitch @param {number} height
 * @param {Float64Array} times @param {number} first @param {number} scale from time to pixels @param {number[][]} colors
 */
function stackColumn(pixels, at, pitch, height, times, first, scale, colors) {
  let red = 0, green = 0, blue = 0, filled = 0, left = height;
  for (let k = 0; k < colors.length && left; k++) {
    let length = times[first + k] * scale;
    if (!(length > 0)) continue;
    const color = colors[k];
    while (length > 0 && left) {
      if (!filled && length >= 1) {
        const pixel = 255 << 24 | color[2] << 16 | color[1] << 8 | color[0];
        for (; length >= 1 && left; length--, left--, at -= pitch) pixels[at] = pixel;
        continue;
      }
      const part = Math.min(length, 1 - filled);
      red += color[0] * part;
      green += color[1] * part;
      blue += color[2] * part;
      length -= part;
      if ((filled += part) < 0.999) break;
      pixels[at] = 255 << 24 | blue << 16 | green << 8 | red;
      at -= pitch;
      left--;
      red = green = blue = filled = 0;
    }
  }
  if (left && filled > 0) pixels[at] = filled * 255 << 24 | blue / filled << 16 | green / filled << 8 | red / filled;
}

/**
 * Paints strips of stacked shares. fill gives a strip's time of each colour in each column.
 * @param {CanvasRenderingContext2D} pen @param {{x: number, y: number, width: number, height: number}} box
 * @param {number} columns @param {number} step the time that fills a column
 * @param {{y: number, height: number, colors: number[][], fill: (times: Float64Array) => void}[]} strips
 */
function paintShares(pen, box, columns, step, strips) {
  const image = new ImageData(columns, box.height), pixels = new Uint32Array(image.data.buffer);
  const times = new Float64Array(columns * Math.max(...strips.map(strip => strip.colors.length)));
  for (const {y, height, colors, fill} of strips) {
    const bottom = (y - box.y + height - 1) * columns;
    fill(times);
    for (let column = 0; column < columns; column++)
      stackColumn(pixels, bottom + column, columns, height, times, column * colors.length, height / step, colors);
  }
  Object.assign(raster, {width: columns, height: box.height}).getContext('2d')?.putImageData(image, 0, 0);
  pen.drawImage(raster, box.x, box.y, box.width, box.height);
}

/** @param {Scene} scene @param {Row[]} rows */
function paintDense({pen, trace, start, end, width}, rows) {
  const {kinds, callKinds, pastels} = trace.meta, callColors = kinds.slice(0, callKinds).map(kind => rgbOf(kind.color));
  const columns = Math.ceil(width / Math.ceil(rows.length * width / MOST_CELLS)), step = (end - start) / columns;
  const last = rows[rows.length - 1];
  /** @param {Track} track */
  const colorOf = ({head}) => head.type === 'zones' || head.type === 'samples' ? pastels[head.level % pastels.length] :
    kinds.find(kind => kind.name === head.type)?.color ?? SOFT;
  paintShares(pen, {x: 0, y: rows[0].y, width, height: last.y + last.height - rows[0].y}, columns, step,
    rows.map(({track, y, height}) => ({
      y, height, colors: track.layers > 1 ? callColors : [rgbOf(colorOf(track))],
      fill: times => track.times(start, step, columns, times),
    })));
}

/** @param {Scene} scene @param {Row} row */
function paintSpans({pen, trace, start, end, width, x}, {track, y, height}) {
  const {first, last} = track.range(start, end), waits = track.head.type === 'calls';
  for (let i = first; i < last; i++) {
    const left = Math.max(-1, x(track.begin[i])), right = Math.min(width + 1, x(track.end[i]));
    if (right < 0) continue;
    // A sliver of background tells neighbours of one colour apart.
    const length = right - left > 5 ? right - left - 0.6 : Math.max(0.8, right - left);
    pen.fillStyle = spanColor(trace, track, i);
    pen.fillRect(left, y, length, height);
    const waited = waits && track.value[i] ? x(track.begin[i] + track.value[i]) - left : 0;
    if (waited <= 0) continue;
    pen.fillStyle = trace.meta.kinds[0].color;
    pen.fillRect(left, y, Math.min(length, waited), height);
  }
}

/** Drops "MPI_", or C++ scopes from the outermost on, until the name fits.
 * @param {CanvasRenderingContext2D} pen @param {string} name @param {number} width @returns {string} */
function fitName(pen, name, width) {
  const shorter = name.replace(/^MPI_|^[^:<(]*::/, '');
  return shorter === name || pen.measureText(name).width <= width ? fitText(pen, name, width) : fitName(pen, shorter, width);
}

/** Finds wide spans by probing, so that it costs no more in a dense row. @param {Scene} scene @param {Row} row */
function paintNames({pen, trace, start, end, width, x}, {track, y, height}) {
  for (let probe = 0; probe < width; probe += LABEL_STEP) {
    const i = track.nearest(start + (end - start) * probe / width, 0);
    if (i < 0) continue;
    const from = Math.max(0, x(track.begin[i])), to = Math.min(width, x(track.end[i]));
    // The name goes into the longer part, so that it stands on one colour.
    const waited = track.layers > 1 ? clamp(x(track.begin[i] + track.value[i]), from, to) : from, waits = waited > (from + to) / 2;
    const [left, right] = waits ? [from, waited] : [waited, to];
    if (right - left < LABEL_STEP) continue;
    const open = trace.shapes.columns.flags[track.shape[i]] & trace.meta.inProgress && right - left > 220;
    const name = spanName(trace, track, i) + (open ? ' (had not returned)' : '');
    const [red, green, blue] = rgbOf(waits ? trace.meta.kinds[0].color : spanColor(trace, track, i));
    pen.fillStyle = 0.3 * red + 0.59 * green + 0.11 * blue > 135 ? INK : '#fff';
    pen.fillText(fitName(pen, name, right - left - 8), left + 4, y + height / 2 + 1);
    probe = Math.max(probe, to - LABEL_STEP + 1);
  }
}

/** A step for each value, or for the highest in a column. @param {Scene} scene @param {Row} row @param {number} until */
function paintCounter({pen, trace, start, end, width, x}, {track, y, height}, until) {
  const {begin, value} = track, right = Math.min(width, x(until));
  const first = Math.max(0, firstAbove(begin, start) - 1), last = firstAbove(begin, end);
  let highest = 0;
  for (let i = first; i < last; i++) highest = Math.max(highest, value[i]);
  pen.fillStyle = trace.meta.kinds.find(kind => kind.name === 'counters')?.color ?? SOFT;
  for (let i = first; i < last && highest > 0;) {
    const left = Math.max(0, Math.floor(x(begin[i])));
    let peak = value[i++];
    const stop = firstAbove(begin, start + (end - start) * (left + 1) / width, i, last), many = stop > i;
    for (; i < stop; i++) peak = Math.max(peak, value[i]);
    const next = i < begin.length ? Math.min(right, Math.floor(x(begin[i]))) : right;
    const level = Math.max(0, value[i - 1]) / highest * (height - 2), tall = Math.max(0, peak) / highest * (height - 2);
    pen.fillRect(left, y + height - level, Math.max(1, next - left), level);
    if (many) pen.fillRect(left, y + height - tall, 1, tall);
  }
  pen.fillStyle = SOFT;
  if (last > first) pen.fillText(`max ${formatUnit(highest, track.head.unit)}`, 4, y + height / 2 + 1);
}

/** The lanes' background, for as long as each rank was traced. @param {Scene} scene @param {Band[]} bands */
function paintGround({pen, trace, width, x}, bands) {
  pen.fillStyle = trace.meta.background;
  for (const {rank, rows} of bands) {
    const left = Math.max(0, x(rank.begin)), right = Math.min(width, x(rank.end));
    for (const row of rows) if (row.track.layers > 1 && right > left) pen.fillRect(left, row.y, right - left, row.height);
  }
}

/** @param {Scene} scene @param {Band[]} bands those in sight @returns {boolean} whether each call is drawn by itself */
function paintRows(scene, bands) {
  const {start, end, width} = scene;
  const inSight = (/** @type {Row} */ row) => row.y + row.height > scene.top && row.y < scene.top + scene.height;
  const rows = bands.flatMap(band => band.rows).filter(row => row.track.head.type !== 'counters' && inSight(row));
  const counts = new Map(rows.map(row => {
    const {first, last} = row.track.range(start, end);
    return [row, row.track.bins ? Infinity : last - first];
  }));
  // All lanes are drawn in one way, so that they can be compared.
  const lanes = rows.filter(row => row.track.layers > 1);
  const calls = lanes.reduce((sum, row) => sum + (counts.get(row) ?? 0), 0);
  const single = calls <= Math.min(MOST_RECTANGLES, lanes.length * width / 3);
  const dense = new Set(rows.filter(row =>
    row.track.layers > 1 ? !single : (counts.get(row) ?? 0) > Math.min(width, MOST_RECTANGLES / 20)));

  if (dense.size) paintDense(scene, [...dense]);
  for (const row of rows) {
    if (!dense.has(row)) paintSpans(scene, row);
    if (row.height >= 12) paintNames(scene, row);
  }
  for (const band of bands)
    for (const row of band.rows) if (row.track.head.type === 'counters' && inSight(row)) paintCounter(scene, row, band.rank.end);
  return single;
}
