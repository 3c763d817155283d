// The trace that the page shows, and its levels of detail. Times are ns since the job's origin.
'use strict';

/**
 * @typedef {'frames'|'zones'|'calls'|'locks'|'samples'|'requests'|'counters'|'marks'|'messages'|'gaps'|'path'} TrackType
 * @typedef {{type: TrackType, rank: number, thread: number, level: number, name: string, unit: string,
 *            count: number, binned: boolean, untimed: boolean, label: string}} TrackHead
 * @typedef {{metric: string, title: string, unit: string, by: string, rowTitle: string, columnTitle: string,
 *            note: string, labels: string[], ranks: string[], cells: number[]}} Matrix
 * @typedef {{text: string, rank?: number, begin?: number, end?: number}} Finding
 * @typedef {{rank: number, host: string, begin: number, end: number}} Rank
 * @typedef {object} Meta
 * @property {string} title
 * @property {string} facts
 * @property {string} extent the calls and the time that they cover
 * @property {string} overview
 * @property {number} begin
 * @property {number} end
 * @property {number} calls
 * @property {number} bins of each binned track; 0 when the page holds every call
 * @property {string} stamp changes with the input, when the page is served live
 * @property {{name: string, color: string, legend: boolean, hatched: boolean}[]} kinds waiting, then other calls
 * @property {number} callKinds how many of the kinds are those of calls
 * @property {string} background
 * @property {string} backgroundName
 * @property {string[]} ramp the heat map's colours
 * @property {string[]} pastels
 * @property {[number, string][]} flagNotes
 * @property {number} inProgress the flag of a call that had not returned
 * @property {Rank[]} ranks grouped by host
 * @property {{tid: number, name: string}[]} threads
 * @property {string[]} comms
 * @property {string[]} texts
 * @property {[string, string][]} sites symbol and place
 * @property {number[]} stacks site and caller of each
 * @property {number[]} samples rank, stack and count of each
 * @property {number[]} strip for each of some equal periods, the share of each kind of call
 * @property {number} shapes
 * @property {TrackHead[]} tracks
 * @property {Finding[]} findings
 * @property {string[]} notes
 * @property {Record<string, unknown>} report
 * @property {Matrix[]} matrices
 * @typedef {{bins: Uint8Array | null, begin: Float64Array, end: Float64Array, shape: Uint32Array, value: Float64Array}} Columns
 * @typedef {{meta: Meta, shapes: Shapes, tracks: Track[], byRank: Map<number, Track[]>}} Trace
 */

/** What spans have in common, in the order of struct shape. */
const SHAPE_FIELDS = /** @type {const} */ (
  ['kind', 'name', 'site', 'stack', 'comm', 'flags', 'to', 'toThread', 'from', 'tag', 'cause', 'why', 'sent', 'received']);

/** Spans between two checkpoints of a track's running sums. */
const STRIDE = 16;

/** @typedef {Record<typeof SHAPE_FIELDS[number], number>} Shape */

class Shapes {
  /** @param {Reader} reader @param {number} count */
  constructor(reader, count) {
    this.columns = /** @type {Record<keyof Shape, Float64Array>} */ (
      Object.fromEntries(SHAPE_FIELDS.map(field => [field, reader.signed(count)])));
    this.kind = Uint8Array.from(this.columns.kind);
  }

  /** @param {number} index */
  get(index) {
    return /** @type {Shape} */ (Object.fromEntries(SHAPE_FIELDS.map(field => [field, this.columns[field][index]])));
  }
}

/** The first position in a sorted array whose value is above limit. @param {Float64Array} sorted @param {number} limit */
function firstAbove(sorted, limit, low = 0, high = sorted.length) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] > limit) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Gives values itself if it never falls. @param {Float64Array} values */
function runningMaximum(values) {
  let i = 1;
  while (i < values.length && values[i] >= values[i - 1]) i++;
  const highest = i < values.length ? values.slice() : values;
  for (; i < values.length; i++) if (highest[i] < highest[i - 1]) highest[i] = highest[i - 1];
  return highest;
}

/** A row of spans, sorted by their beginning. value is a call's waiting time, a counter's value or a number. */
class Track {
  /** @param {TrackHead} head @param {Columns} columns @param {Meta} meta @param {Shapes} shapes */
  constructor(head, {bins, begin, end, shape, value}, meta, shapes) {
    this.head = head;
    this.meta = meta;
    this.kinds = shapes.kind;
    this.layers = head.type === 'calls' ? meta.callKinds : 1;
    this.bins = bins;
    this.begin = begin;
    this.end = end;
    this.shape = shape;
    this.value = value;
    /** The latest end so far, which can be searched even where spans overlap. */
    this.reach = runningMaximum(end);
    /** Made when first needed. @type {Float64Array | null} */
    this.sums = null;
  }

  makeSums() {
    const {layers} = this, blocks = Math.floor(this.begin.length / STRIDE);
    const sums = new Float64Array((blocks + 1) * layers);
    for (let block = 0; block < blocks; block++) {
      const at = (block + 1) * layers;
      for (let k = 0; k < layers; k++) sums[at + k] = sums[at - layers + k];
      this.addWhole(block * STRIDE, (block + 1) * STRIDE, sums, at);
    }
    return sums;
  }

  /**
   * Adds the time of spans first to last - 1 by kind. Time that an earlier span covers counts once.
   * @param {number} first @param {number} last @param {Float64Array} out @param {number} at
   */
  addWhole(first, last, out, at) {
    const {begin, reach, value, shape, kinds} = this;
    let before = first ? reach[first - 1] : -Infinity;
    for (let i = first; i < last; i++) {
      const length = reach[i] - (begin[i] > before ? begin[i] : before);
      const waited = this.layers === 1 || value[i] > length ? length : value[i];
      before = reach[i];
      out[at] += waited;
      if (waited < length) out[at + kinds[shape[i]]] += length - waited;
    }
  }

  /** Adds what span i holds of the period. @param {number} i @param {number} t0 @param {number} t1 @param {Float64Array} out @param {number} at */
  addPart(i, t0, t1, out, at) {
    const from = Math.max(t0, this.begin[i], i ? this.reach[i - 1] : t0), to = Math.min(t1, this.reach[i]);
    if (to <= from) return;
    const waited = this.layers === 1 ? to - from : Math.max(0, Math.min(to, this.begin[i] + this.value[i]) - from);
    out[at] += waited;
    if (waited < to - from) out[at + this.kinds[this.shape[i]]] += to - from - waited;
  }

  /** The time of the first count spans by kind, from the nearest checkpoint. @param {number} count @param {Float64Array} out */
  sumFirst(count, out) {
    const sums = this.sums ??= this.makeSums(), {layers} = this;
    const block = Math.min(Math.round(count / STRIDE), sums.length / layers - 1), checkpoint = block * STRIDE;
    const sign = checkpoint > count ? -1 : 1;
    for (let k = 0; k < layers; k++) out[k] = sign * sums[block * layers + k];
    this.addWhole(Math.min(count, checkpoint), Math.max(count, checkpoint), out, 0);
    if (sign < 0) for (let k = 0; k < layers; k++) out[k] = -out[k];
  }

  /**
   * The time of each kind in each of some periods of length step: layers numbers for each.
   * Where durations are unknown, a period belongs to its first call.
   * @param {number} start @param {number} step @param {number} columns @param {Float64Array} out
   */
  times(start, step, columns, out) {
    const {reach, layers} = this, count = reach.length;
    out.fill(0, 0, columns * layers);
    if (this.bins) return this.binTimes(this.bins, start, step, columns, out);
    let i = firstAbove(reach, start), ahead = 4, summed = -1;
    const before = new Float64Array(layers), after = new Float64Array(layers);
    for (let column = 0; column < columns && i < count; column++) {
      const t0 = start + column * step, t1 = t0 + step, at = column * layers;
      if (this.head.untimed && reach[i] <= t1) out[at + this.kinds[this.shape[i]]] = step;
      this.addPart(i, t0, t1, out, at);
      if (reach[i] > t1) continue;
      while (i + ahead < count && reach[i + ahead] <= t1) ahead *= 2;
      const next = firstAbove(reach, t1, i + 1, Math.min(count, i + ahead));
      ahead = next - i + 2;
      if (next - i <= STRIDE / 2) {
        this.addWhole(i + 1, next, out, at);
      } else {
        if (summed !== i) this.sumFirst(i, before);
        this.addWhole(i, i + 1, before, 0);
        this.sumFirst(summed = next, after);
        for (let k = 0; k < layers; k++) {
          out[at + k] += after[k] - before[k];
          before[k] = after[k];
        }
      }
      i = next;
      if (i < count) this.addPart(i, t0, t1, out, at);
    }
  }

  /** @param {Uint8Array} bins @param {number} start @param {number} step @param {number} columns @param {Float64Array} out */
  binTimes(bins, start, step, columns, out) {
    const {layers, meta} = this, width = (meta.end - meta.begin) / meta.bins;
    for (let column = 0; column < columns; column++) {
      const from = (start + column * step - meta.begin) / width, to = Math.min(meta.bins, from + step / width);
      for (let bin = Math.max(0, Math.floor(from)); bin < to; bin++) {
        const weight = (Math.min(to, bin + 1) - Math.max(from, bin)) * width / 255;
        for (let k = 0; k < layers; k++) out[column * layers + k] += bins[bin * layers + k] * weight;
      }
    }
  }

  /** The positions from first to last - 1 hold every span that touches the period. @param {number} t0 @param {number} t1 */
  range(t0, t1) {
    const first = firstAbove(this.reach, t0 - 0.5);
    return {first, last: Math.max(first, firstAbove(this.begin, t1))};
  }

  /** The span nearest to time, if it is within slack, or else -1. @param {number} time @param {number} slack */
  nearest(time, slack) {
    const next = firstAbove(this.reach, time);
    const after = next < this.begin.length ? this.begin[next] - time : Infinity;
    const before = next > 0 ? time - this.end[next - 1] : Infinity;
    return Math.min(after, before) > slack ? -1 : after <= before ? next : next - 1;
  }
}
