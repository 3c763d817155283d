// Paints what lies over and beside the rows: gaps, marks, the critical path, arrows, labels and the time axis.
'use strict';

/** @typedef {{track: Track, i: number, x0: number, y0: number, x1: number, y1: number}} Arrow */

const MOST_ARROWS = 1500;

/** @type {Map<string, HTMLCanvasElement>} */
const hatchTiles = new Map();

/** @param {string} color */
function hatch(color) {
  const tile = hatchTiles.get(color) ?? Object.assign(document.createElement('canvas'), {width: 8, height: 8});
  const pen = hatchTiles.has(color) ? null : tile.getContext('2d');
  if (pen) {
    Object.assign(pen, {fillStyle: '#ffffff55', strokeStyle: color, lineWidth: 1.3}).fillRect(0, 0, 8, 8);
    pen.stroke(new Path2D('M-1 9L9 -1M-1 1L1 -1M7 9L9 7'));
  }
  hatchTiles.set(color, tile);
  return tile;
}

/**
 * Visits a rank's spans of one type, and skips those that would add less than step pixels.
 * @param {Scene} scene @param {Band} band @param {TrackType} type @param {number} step
 * @param {(left: number, right: number, shape: number, track: Track, i: number) => void} visit
 */
function eachInSight({start, end, width, x}, band, type, step, visit) {
  for (const track of band.tracks) {
    if (track.head.type !== type) continue;
    const {first, last} = track.range(start, end);
    for (let i = first; i < last; i = firstAbove(track.reach, track.end[i] + step * (end - start) / width, i + 1, last))
      visit(Math.max(-2, x(track.begin[i])), Math.min(width + 2, x(track.end[i])), track.shape[i], track, i);
  }
}

/** Losses go over the calls, so that short ones show. Other gaps go under them, as those calls were seen.
 * @param {Scene} scene @param {Band[]} bands @param {boolean} losses */
function paintGaps(scene, bands, losses) {
  const {pen, trace: {meta, shapes}} = scene;
  const patterns = meta.kinds.map(kind => pen.createPattern(hatch(kind.color), 'repeat') ?? kind.color);
  for (const band of bands) {
    eachInSight(scene, band, 'gaps', Math.max(1, bands.length / 8), (left, right, shape) => {
      const kind = shapes.kind[shape];
      if ((meta.kinds[kind].name === 'calls lost') !== losses) return;
      pen.fillStyle = right - left < 4 ? `${meta.kinds[kind].color}88` : patterns[kind];
      for (const {track, y, height} of band.rows) if (track.layers > 1) pen.fillRect(left, y, Math.max(1, right - left), height);
    });
  }
}

/** @param {Scene} scene @param {Band[]} bands */
function paintMarks(scene, bands) {
  const {pen, trace: {meta, shapes}} = scene;
  for (const band of bands) {
    const {y, height} = band.main;
    eachInSight(scene, band, 'marks', Math.max(4, bands.length / 4), (left, _right, shape) => {
      pen.fillStyle = meta.kinds[shapes.kind[shape]].color;
      pen.fillRect(left - 0.75, y, 1.5, height);
      if (height >= 12) pen.fill(new Path2D(`M${left} ${y}h9l-3 3.5l3 3.5h-9z`));
    });
  }
}

/** A bar along the top of the lane that the path is in. @param {Scene} scene @param {Band[]} bands @param {Layout} layout */
function paintPath(scene, bands, layout) {
  const {pen, start, end, width} = scene, thickness = clamp(Math.round(layout.laneHeight / 8), 1, 4);
  const columns = Math.ceil(width / Math.ceil(bands.length / 24 || 1)), step = (end - start) / columns;
  const times = new Float64Array(columns), size = width / columns;
  pen.fillStyle = INK;
  for (const {tracks, rows, main} of bands) {
    const track = tracks.find(({head}) => head.type === 'path');
    if (!track) continue;
    const y = main.y - (thickness > 2 && rows[0] === main ? thickness : 0);
    track.times(start, step, columns, times);
    // Where it changes ranks faster than the eye can follow, each rank's share shows as a shade.
    for (let column = 0, from = 0; column < columns; column++) {
      const shade = Math.round(times[column] / step * 4);
      if (column + 1 < columns && Math.round(times[column + 1] / step * 4) === shade) continue;
      pen.globalAlpha = shade / 4;
      if (shade) pen.fillRect(from * size, y, (column + 1 - from) * size, thickness);
      from = column + 1;
    }
  }
  pen.globalAlpha = 1;
}

/** @param {Band} band @param {number} thread */
function laneMiddle(band, thread) {
  const row = band.rows.find(({track}) => track.head.type === 'calls' && track.head.thread === thread) ?? band.main;
  return row.y + row.height / 2;
}

/** The arrows in sight, or null when they would hide the calls. @param {Scene} scene @param {Layout} layout @param {number} most */
function findArrows({trace, start, end, top, height, x}, layout, most) {
  const {to, toThread} = trace.shapes.columns;
  /** @type {Arrow[]} */
  const arrows = [];
  let budget = 300000;
  for (const band of layout.bands) {
    for (const track of band.tracks) {
      if (track.head.type !== 'messages') continue;
      const {first, last} = track.range(start, end), y0 = laneMiddle(band, track.head.thread);
      if ((budget -= last - first) < 0) return null;
      for (let i = first; i < last; i++) {
        const receiver = track.end[i] >= start && layout.byRank.get(to[track.shape[i]]);
        if (!receiver) continue;
        const y1 = laneMiddle(receiver, toThread[track.shape[i]]);
        if (Math.max(y0, y1) < top || Math.min(y0, y1) > top + height) continue;
        if (arrows.push({track, i, x0: x(track.begin[i]), y0, x1: x(track.end[i]), y1}) > most) return null;
      }
    }
  }
  return arrows;
}

/** @param {Scene} scene @param {Band[]} bands @param {Layout} layout @returns {Arrow[] | null} as findArrows */
function paintMessages(scene, bands, layout) {
  const {pen, width} = scene, size = clamp(layout.laneHeight / 3, 2.5, 7);
  const arrows = findArrows(scene, layout, Math.min(MOST_ARROWS, Math.max(2, bands.length) * width / 16));
  pen.strokeStyle = pen.fillStyle = INK;
  pen.lineWidth = 1;
  pen.globalAlpha = arrows && arrows.length > 200 ? 0.45 : 0.75;
  for (const {x0, y0, x1, y1} of arrows ?? []) {
    // Canvases lose precision far from their edges, so lines are cut near them.
    const from = clamp(x0, -20, width + 20), to = clamp(x1, -20, width + 20), slope = x1 === x0 ? 0 : (y1 - y0) / (x1 - x0);
    const angle = Math.atan2(y1 - y0, x1 - x0);
    pen.beginPath();
    pen.moveTo(from, y0 + slope * (from - x0));
    pen.lineTo(to, y1 + slope * (to - x1));
    pen.stroke();
    if (to !== x1) continue;
    pen.beginPath();
    pen.moveTo(x1, y1);
    for (const turn of [-0.4, 0.4]) pen.lineTo(x1 - size * Math.cos(angle + turn), y1 - size * Math.sin(angle + turn));
    pen.fill();
  }
  pen.globalAlpha = 1;
  return arrows;
}

/** @param {Scene} scene @param {Layout} layout @param {View['focus']} focus */
function paintFocus({pen, width, x}, layout, focus) {
  if (!focus) return;
  const {y, height} = layout.byRank.get(focus.rank)?.main ?? {y: 4, height: layout.height - 8};
  const left = clamp(x(focus.begin), -9, width + 9), right = clamp(x(focus.end), -9, width + 9);
  Object.assign(pen, {strokeStyle: '#d81b60', lineWidth: 2}).strokeRect(left - 1, y - 1, right - left + 2, height + 2);
}

/** Hosts, ranks and row names, left of the plot. @param {Scene} scene @param {Band[]} bands @param {Layout} layout @param {number} gutter */
function paintLabels({pen, width, top, height}, bands, layout, gutter) {
  const thin = layout.laneHeight < 11;
  let free = -Infinity;
  for (const host of layout.hosts) {
    const from = Math.max(top, host.y), to = Math.min(top + height, host.y + host.height);
    if (to <= from) continue;
    pen.fillStyle = '#e9edf1';
    pen.fillRect(-gutter, host.y, 18, host.height - 1);
    pen.fillStyle = '#9aa5b1';
    if (host !== layout.hosts[0]) pen.fillRect(thin ? 0 : -gutter, host.y - (layout.laneHeight >= 16 ? 6 : 1), width + gutter, 1);
    // Thin rows have no labels, which leaves room for a name that does not fit upright.
    if (thin && pen.measureText(host.name).width > to - from - 4) {
      Object.assign(pen, {fillStyle: SOFT, textAlign: 'right'});
      if (to - from >= 12) pen.fillText(fitText(pen, host.name, gutter - 92), -6, (from + to) / 2);
      continue;
    }
    pen.save();
    pen.translate(10 - gutter, (from + to) / 2);
    pen.rotate(-Math.PI / 2);
    Object.assign(pen, {fillStyle: INK, textAlign: 'center'}).fillText(fitText(pen, host.name, to - from - 4), 0, 0);
    pen.restore();
  }
  for (const {rank, rows, main, y} of bands) {
    // Where a rank has rows above its lane, the gap alone does not tell whose they are.
    if (rows[0] !== main && !layout.hosts.some(host => host.y === y))
      Object.assign(pen, {fillStyle: RULE}).fillRect(25 - gutter, y - 4, width + gutter, 1);
    const middle = main.y + main.height / 2 + 1;
    if (middle < free) continue;
    free = middle + 13;
    Object.assign(pen, {fillStyle: INK, font: `600 ${FONT}`, textAlign: 'left'}).fillText(`rank ${rank.rank}`, 25 - gutter, middle);
    const taken = pen.measureText(`rank ${rank.rank}`).width + 6;
    Object.assign(pen, {fillStyle: SOFT, font: '11px system-ui, sans-serif', textAlign: 'right'});
    for (const row of thin ? [] : rows) {
      const text = fitText(pen, row.label, gutter - 31 - (row === main ? taken : 0));
      pen.fillText(text, -6, row.y + Math.max(row.height / 2 + 1, 5));
    }
  }
  Object.assign(pen, {font: FONT, textAlign: 'left'});
}

/** @param {number} start @param {number} end @param {number} width */
function timeTicks(start, end, width) {
  const step = Math.max(1, niceStep((end - start) * 110 / width)), ticks = [];
  const decimals = clamp(9 - Math.floor(Math.log10(step) + 1e-9), 0, 9);
  for (let n = Math.ceil(start / step); n * step <= end && ticks.length < 100; n++) {
    const seconds = n * step / 1e9;
    const text = decimals ? seconds.toFixed(decimals).replace(/(?<=\.(\d{3})+)(?=\d)/g, '\u2009') : formatCount(seconds);
    ticks.push({x: (n * step - start) * width / (end - start), text: `${text} s`});
  }
  return ticks;
}

/** @param {CanvasRenderingContext2D} pen @param {{x: number, text: string}[]} ticks @param {number} left @param {number} width @param {number} y */
function paintAxis(pen, ticks, left, width, y) {
  pen.textAlign = 'center';
  for (const {x, text} of ticks) {
    const half = pen.measureText(text).width / 2;
    pen.fillStyle = RULE;
    pen.fillRect(left + Math.round(x), y + 8, 1, 6);
    pen.fillStyle = SOFT;
    if (x + half <= width) pen.fillText(text, left + x, y);
  }
}
