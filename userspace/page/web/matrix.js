// The traffic matrix. A click on a cell goes to that traffic in the timeline.
'use strict';

const MOST_MATRIX_SIDE = 420;

/**
 * The longest message, or the longest wait, that goes from some ranks to others.
 * @param {Trace} trace @param {(rank: number) => boolean} from @param {(rank: number) => boolean} to @param {boolean} waits
 */
function longestBetween({tracks, shapes}, from, to, waits) {
  const peers = waits ? shapes.columns.cause : shapes.columns.to;
  const wanted = Uint8Array.from(peers, peer => Number(peer >= 0 && (waits ? from : to)(peer)));
  let best = null, longest = -1;
  for (const {head, begin, end, shape, value} of tracks) {
    if (waits ? head.type !== 'calls' || !to(head.rank) : !['messages', 'calls'].includes(head.type) || !from(head.rank)) continue;
    for (let i = 0; i < shape.length; i++) {
      const length = waits ? value[i] : end[i] - begin[i];
      if (!wanted[shape[i]] || length <= longest) continue;
      longest = length;
      best = {rank: head.rank, begin: begin[i], end: end[i]};
    }
  }
  return best;
}

class MatrixView {
  /** @param {Timeline} timeline */
  constructor(timeline) {
    this.timeline = timeline;
    this.canvas = byId('matrix', HTMLCanvasElement);
    this.metric = byId('metric', HTMLSelectElement);
    this.by = byId('by', HTMLSelectElement);
    this.log = byId('log', HTMLInputElement);
    this.box = {x: 0, y: 6, side: 1};
    /** @type {Map<number, number>} */
    this.values = new Map();
    for (const control of [this.metric, this.by, this.log]) control.onchange = () => this.draw();
    this.canvas.onmousemove = event => showTip(event, this.describe(event));
    this.canvas.onmouseleave = hideTip;
    this.canvas.onclick = event => this.visit(event);
  }

  get matrix() {
    return this.timeline.view.trace.meta.matrices.find(({metric, by}) => metric === this.metric.value && by === this.by.value);
  }

  draw() {
    const {matrices} = this.timeline.view.trace.meta, section = byId('matrix-section', HTMLElement);
    fillSelect(this.metric, matrices.filter(({by}) => by === 'rank').map(({metric, title}) => [metric, title]));
    const {matrix} = this;
    section.hidden = !matrix;
    if (!matrix) return;
    this.values = new Map();
    for (let i = 0; i < matrix.cells.length; i += 2) this.values.set(matrix.cells[i], matrix.cells[i + 1]);
    const left = matrix.by === 'host' ? 130 : 62, side = clamp(section.clientWidth - left - 150, 120, MOST_MATRIX_SIDE);
    const pen = sizeCanvas(this.canvas, left + side + 116, side + 54);
    Object.assign(this.box, {x: left, side});
    this.paintCells(pen, matrix);
    this.paintAxes(pen, matrix);
    byId('matrix-note', HTMLElement).textContent = `${matrix.note} Click a cell to see it in the timeline.`;
  }

  /** @param {CanvasRenderingContext2D} pen @param {Matrix} matrix */
  paintCells(pen, {labels, unit}) {
    const {x, y, side} = this.box, {ramp} = this.timeline.view.trace.meta, count = labels.length, cell = side / count;
    const values = [...this.values.values()], high = values.reduce((a, b) => Math.max(a, b), 0) || 1;
    const low = this.log.checked ? values.reduce((a, b) => b > 0 ? Math.min(a, b) : a, high / 10) : 0;
    /** @param {number} share */
    const colorAt = share => ramp[Math.round(clamp(share, 0, 1) * (ramp.length - 1))];
    const gap = count <= 32 ? 1 : 0;

    pen.fillStyle = '#f1f3f5';
    pen.fillRect(x, y, side, side);
    pen.textAlign = 'center';
    for (const [index, value] of this.values) {
      const share = low ? Math.log(Math.max(low, value) / low) / Math.log(high / low) : value / high;
      const [left, top] = [x + index % count * cell, y + Math.floor(index / count) * cell];
      pen.fillStyle = colorAt(share);
      pen.fillRect(Math.round(left), Math.round(top), Math.round(left + cell) - Math.round(left) - gap, Math.round(top + cell) - Math.round(top) - gap);
      pen.fillStyle = share > 0.6 ? INK : '#fff';
      if (cell >= 66) pen.fillText(formatUnit(value, unit), left + cell / 2, top + cell / 2, cell - 6);
    }
    for (let line = 0; line < side; line++) {
      pen.fillStyle = colorAt(1 - line / side);
      pen.fillRect(x + side + 14, y + line, 14, 1);
    }
    Object.assign(pen, {fillStyle: INK, textAlign: 'left'});
    for (const share of [0, 0.25, 0.5, 0.75, 1])
      pen.fillText(formatUnit(low ? low * (high / low) ** share : high * share, unit), x + side + 34, y + side * (1 - share));
  }

  /** @param {CanvasRenderingContext2D} pen @param {Matrix} matrix */
  paintAxes(pen, {labels, rowTitle, columnTitle}) {
    const {x, y, side} = this.box, cell = side / labels.length, names = labels.map(label => fitText(pen, label, x - 30));
    /** @param {number} room */
    const every = room => 2 ** Math.max(0, Math.ceil(Math.log2(room / cell)));
    const across = every(Math.max(...names.map(name => pen.measureText(name).width)) + 8);
    names.forEach((name, i) => {
      if (i % every(15) === 0) Object.assign(pen, {textAlign: 'right'}).fillText(name, x - 6, y + (i + 0.5) * cell);
      if (i % across === 0) Object.assign(pen, {textAlign: 'center'}).fillText(name, x + (i + 0.5) * cell, y + side + 12);
    });
    Object.assign(pen, {fillStyle: SOFT, textAlign: 'center'}).fillText(columnTitle, x + side / 2, y + side + 34);
    pen.translate(9, y + side / 2);
    pen.rotate(-Math.PI / 2);
    pen.fillText(rowTitle, 0, 0);
  }

  /** @param {MouseEvent} event */
  cellAt(event) {
    const {matrix, box} = this, point = pointerIn(this.canvas, event), count = matrix?.labels.length ?? 0;
    const [row, column] = [point.y - box.y, point.x - box.x].map(at => Math.floor(at / box.side * count));
    const inside = Math.min(row, column) >= 0 && Math.max(row, column) < count;
    return matrix && inside ? {matrix, row, column, value: this.values.get(row * count + column)} : null;
  }

  /** @param {MouseEvent} event @returns {Tip | null} */
  describe(event) {
    const cell = this.cellAt(event);
    if (!cell) return null;
    const {matrix, row, column, value} = cell, names = matrix.by === 'host' ? matrix.labels : matrix.ranks;
    return {
      title: `${matrix.title}: ${value === undefined ? 'no data' : formatUnit(value, matrix.unit)}`,
      rows: [[matrix.rowTitle, names[row]], [matrix.columnTitle, names[column]]],
    };
  }

  /** @param {MouseEvent} event */
  visit(event) {
    const cell = this.cellAt(event), {view} = this.timeline;
    if (cell?.value === undefined || !view.trace.meta.ranks.length) return;
    const lists = [cell.row, cell.column].map(at => cell.matrix.ranks[at]);
    const [from, to] = lists.map(list => parseRanks(list) ?? (() => false));
    const found = longestBetween(view.trace, from, to, cell.matrix.metric === 'Wait');
    hideTip();
    view.ranks = view.trace.meta.ranks.some(({rank}) => from(rank) || to(rank)) ? [...new Set(lists)].join(',') : '';
    if (found) return this.timeline.goTo(found.rank, found.begin, found.end);
    view.update();
    byId('timeline-section', HTMLElement).scrollIntoView({block: 'nearest'});
  }
}
