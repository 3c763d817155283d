// Two bar charts that lead into the timeline: each rank's time, and each iteration's.
'use strict';

const CHART_LEFT = 66;

/** @param {HTMLElement} section */
function chartWidth(section) {
  return Math.max(50, section.clientWidth - CHART_LEFT - 34);
}

/** Lines and labels from 0 to top, which is at y = 8.
 * @param {CanvasRenderingContext2D} pen @param {number} top ns @param {number} width @param {number} height */
function paintTimeScale(pen, top, width, height) {
  const step = niceStep(top / 5);
  pen.textAlign = 'right';
  for (let time = 0; time <= top; time += step) {
    const y = Math.round(8 + height * (1 - time / top));
    Object.assign(pen, {fillStyle: RULE}).fillRect(CHART_LEFT, y, width, 1);
    Object.assign(pen, {fillStyle: SOFT}).fillText(formatDuration(time), CHART_LEFT - 6, y);
  }
}

/** Makes a chart's columns answer the mouse.
 * @param {HTMLCanvasElement} canvas @param {number} pitch @param {number} count
 * @param {(i: number) => Tip} describe @param {(i: number) => void} visit */
function watchColumns(canvas, pitch, count, describe, visit) {
  /** @param {MouseEvent} event */
  const at = event => Math.floor((pointerIn(canvas, event).x - CHART_LEFT) / pitch);
  canvas.onmousemove = event => showTip(event, at(event) >= 0 && at(event) < count ? describe(at(event)) : null);
  canvas.onmouseleave = hideTip;
  canvas.onclick = event => at(event) >= 0 && at(event) < count && visit(at(event));
}

/** @param {Timeline} timeline */
function drawShares(timeline) {
  const {meta} = timeline.view.trace, section = byId('shares-section', HTMLElement), canvas = byId('shares', HTMLCanvasElement);
  const ranks = /** @type {Record<string, number>[]} */ (meta.report.ranks ?? []).filter(rank => rank.total_s > 0 && rank.mpi_s != null);
  section.hidden = !ranks.length;
  if (!ranks.length) return;
  /** @type {[string, string, (rank: Record<string, number>) => number][]} */
  const possible = [
    ['waiting', meta.kinds[0].color, rank => rank.wait_s ?? 0],
    [ranks[0].wait_s == null ? 'MPI' : 'other time in MPI', meta.kinds[1].color, rank => rank.mpi_s - (rank.wait_s ?? 0)],
    [meta.backgroundName.replace(' or failed polls', ''), '#c5ced8', rank => rank.total_s - rank.mpi_s - (rank.unseen_s ?? 0)],
    ['not seen', '#e9edf1', rank => rank.unseen_s ?? 0],
  ];
  const parts = possible.filter(([, , seconds]) => ranks.some(rank => seconds(rank) > 0));
  const width = chartWidth(section), height = 390, pen = sizeCanvas(canvas, CHART_LEFT + width, height + 76);
  const top = ranks.reduce((most, rank) => Math.max(most, rank.total_s), 0) * 1e9, pitch = Math.min(110, width / ranks.length);
  const every = 2 ** Math.max(0, Math.ceil(Math.log2(36 / pitch)));

  paintTimeScale(pen, top, pitch * ranks.length, height);
  pen.textAlign = 'center';
  ranks.forEach((rank, i) => {
    const inset = pitch >= 5 ? pitch * 0.12 : 0;
    let y = 8 + height;
    for (const [, color, seconds] of parts) {
      const tall = Math.max(0, seconds(rank)) * 1e9 / top * height;
      pen.fillStyle = color;
      pen.fillRect(CHART_LEFT + i * pitch + inset, y -= tall, Math.max(1, pitch - 2 * inset), tall);
    }
    if (i % every === 0) Object.assign(pen, {fillStyle: INK}).fillText(String(rank.rank), CHART_LEFT + (i + 0.5) * pitch, height + 21);
  });
  Object.assign(pen, {fillStyle: SOFT, textAlign: 'right'}).fillText('rank', CHART_LEFT - 14, height + 25);
  let x = CHART_LEFT;
  for (const [name, color] of parts) {
    Object.assign(pen, {fillStyle: color}).fillRect(x, height + 47, 14, 11);
    Object.assign(pen, {fillStyle: SOFT, textAlign: 'left'}).fillText(name, x + 19, height + 53);
    x += pen.measureText(name).width + 36;
  }
  watchColumns(canvas, pitch, ranks.length, i => ({
    title: `Rank ${ranks[i].rank}`,
    rows: parts.map(([name, , seconds]) =>
      [name, `${formatDuration(seconds(ranks[i]) * 1e9)} (${formatPercent(seconds(ranks[i]) / ranks[i].total_s)})`]),
  }), i => timeline.goTo(ranks[i].rank, meta.begin, meta.end));
}

/** @param {Timeline} timeline */
function drawFrames(timeline) {
  const {meta, tracks} = timeline.view.trace, section = byId('frames-section', HTMLElement);
  const choices = tracks.filter(({head}) => head.type === 'frames' && head.count), select = byId('frame-track', HTMLSelectElement);
  section.hidden = !choices.length;
  if (!choices.length) return;
  fillSelect(select, choices.map(({head}) => [`${head.rank} ${head.level}`, `${head.name}, rank ${head.rank}`]));
  select.onchange = () => drawFrames(timeline);
  const {head, begin, end, value} = choices[select.selectedIndex], canvas = byId('frames', HTMLCanvasElement);
  const width = chartWidth(section), height = 150, pen = sizeCanvas(canvas, CHART_LEFT + width, height + 32);
  const columns = Math.min(width, head.count), pitch = Math.min(40, width / columns);
  /** @param {number} i */
  const length = i => end[i] - begin[i];
  /** @param {number} i */
  const visit = i => timeline.goTo(head.rank, begin[i], end[i]);
  // A column that holds several iterations shows its slowest.
  const shown = new Array(columns).fill(-1);
  for (let i = 0; i < head.count; i++) {
    const column = Math.floor(i * columns / head.count);
    if (shown[column] < 0 || length(i) > length(shown[column])) shown[column] = i;
  }
  const slowest = shown.reduce((a, b) => length(b) > length(a) ? b : a), top = Math.max(1, length(slowest));
  const every = Math.max(1, niceStep(80 * head.count / (pitch * columns)));

  paintTimeScale(pen, top, pitch * columns, height);
  shown.forEach((i, column) => {
    pen.fillStyle = meta.kinds[i === slowest ? 0 : 1].color;
    pen.fillRect(CHART_LEFT + column * pitch, 8 + height, pitch >= 4 ? pitch - 1 : Math.ceil(pitch), -Math.max(1, length(i) / top * height));
  });
  Object.assign(pen, {fillStyle: SOFT, textAlign: 'center'});
  for (let number = Math.ceil(value[0] / every) * every; number < value[0] + head.count * 0.99; number += every)
    pen.fillText(formatCount(number), CHART_LEFT + (number - value[0] + 0.5) / head.count * columns * pitch, height + 22);
  byId('slowest', HTMLElement).replaceChildren(element('button', {className: 'link', onclick: () => visit(slowest)},
    `Of ${formatCount(head.count)}, the slowest is iteration ${value[slowest]}, with ${formatDuration(top)}.`));
  watchColumns(canvas, pitch, columns, column => ({
    title: `Iteration ${value[shown[column]]}`,
    rows: [['Start', `${formatSeconds(begin[shown[column]])} s`], ['Duration', formatDuration(length(shown[column]))]],
  }), column => visit(shown[column]));
}
