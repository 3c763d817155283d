// Reads what page_meta.c and page_data.c put into the page.
'use strict';

/** @typedef {{lane: Columns, last: number[]}} Edges as struct edges */

/** Reads variable-length integers, which may be as large as a double holds. */
class Reader {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  next() {
    const {bytes} = this;
    let {at} = this, byte = bytes[at++], value = byte & 127;
    for (let scale = 128; byte > 127; scale *= 128) value += ((byte = bytes[at++]) & 127) * scale;
    this.at = at;
    return value;
  }

  nextSigned() {
    const value = this.next();
    return value & 1 ? -(value + 1) / 2 : value / 2;
  }

  /** @param {number} count */
  indexes(count) {
    const out = new Uint32Array(count);
    for (let i = 0; i < count; i++) out[i] = this.next();
    return out;
  }

  /** @param {number} count */
  signed(count) {
    const out = new Float64Array(count);
    for (let i = 0; i < count; i++) out[i] = this.nextSigned();
    return out;
  }

  /** @param {number} count @param {number} binBytes @returns {Columns} */
  track(count, binBytes) {
    const bins = binBytes ? this.bytes.slice(this.at, this.at += binBytes) : null;
    const begin = this.signed(count), end = new Float64Array(count);
    for (let i = 0, last = 0; i < count; i++) last = end[i] = (begin[i] += last) + this.next();
    return {bins, begin, end, shape: this.indexes(count), value: this.signed(count)};
  }

  /** @param {Edges} edges @param {number} isEnd */
  timeAtEdge({lane, last}, isEnd) {
    const step = this.nextSigned(), edge = last[isEnd] += step >> 1;
    const time = lane.begin.length ? (edge & 1 ? lane.end : lane.begin)[edge >> 1] : 0;
    return step & 1 ? time + this.nextSigned() : time;
  }

  /** @param {TrackHead} head @param {Edges[]} edges by rank @param {Float64Array} receivers by shape @returns {Columns} */
  anchoredTrack({count, rank, type}, edges, receivers) {
    const shape = this.indexes(count), begin = new Float64Array(count), end = new Float64Array(count);
    const own = edges[rank], crosses = type === 'messages';
    for (let i = 0; i < count; i++) begin[i] = this.timeAtEdge(own, 0);
    for (let i = 0; i < count; i++) end[i] = this.timeAtEdge(crosses ? edges[receivers[shape[i]]] ?? own : own, 1);
    return {bins: null, begin, end, shape, value: new Float64Array(0)};
  }
}

/** @param {string} text */
function fromBase64(text) {
  const native = /** @type {{fromBase64?: (text: string) => Uint8Array<ArrayBuffer>}} */ (Uint8Array).fromBase64;
  if (native) return native(text);
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return bytes;
}

/** @param {Element} data */
async function inflate(data) {
  const pieces = [...data.children], {readable, writable} = new DecompressionStream('deflate'), writer = writable.getWriter();
  const feed = async () => {
    for (const piece of pieces) await writer.write(fromBase64(piece.textContent ?? ''));
    await writer.close();
  };
  data.remove();
  try {
    return new Uint8Array((await Promise.all([new Response(readable).arrayBuffer(), feed()]))[0]);
  } catch {
    throw new Error('its data is cut short or damaged');
  }
}

/** @param {Reader} reader @param {Meta} meta @param {Shapes} shapes */
function readTracks(reader, meta, shapes) {
  /** @type {Edges[]} */
  const edges = [];
  const plain = meta.tracks.map(({type, rank, count, binned}) => {
    if (!binned && ['requests', 'messages', 'path'].includes(type)) return null;
    const lane = reader.track(count, binned ? meta.bins * (type === 'calls' ? meta.callKinds : 1) : 0);
    if (type === 'calls' && count > (edges[rank]?.lane.begin.length ?? -1)) edges[rank] = {lane, last: [0, 0]};
    return lane;
  });
  return meta.tracks.map((head, i) => new Track(head, plain[i] ?? reader.anchoredTrack(head, edges, shapes.columns.to), meta, shapes));
}

/** @param {Document} source @returns {Promise<Trace>} */
async function readTrace(source) {
  const [head, data] = ['meta', 'data'].map(id => source.getElementById(id));
  if (!head || !data) throw new Error('the file is cut short');
  /** @type {Meta} */
  const meta = JSON.parse(head.textContent ?? '');
  const reader = new Reader(await inflate(data));
  const shapes = new Shapes(reader, meta.shapes), tracks = readTracks(reader, meta, shapes);
  const byRank = new Map(meta.ranks.map(({rank}) => [rank, /** @type {Track[]} */ ([])]));
  if (reader.at !== reader.bytes.length) throw new Error('its data does not fit its description');
  for (const track of tracks) byRank.get(track.head.rank)?.push(track);
  return {meta, shapes, tracks, byRank};
}
