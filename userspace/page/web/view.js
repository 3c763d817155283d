// What the timeline shows, kept in the address so that a view can be reloaded and shared.
'use strict';

/** What can be switched on and off. Those with rows of their own start off when many ranks are shown. */
const LAYERS = /** @type {{type: TrackType, label: string, rows: boolean}[]} */ ([
  {type: 'messages', label: 'Messages', rows: false},
  {type: 'path', label: 'Critical path', rows: false},
  {type: 'requests', label: 'Requests', rows: true},
  {type: 'frames', label: 'Iterations', rows: true},
  {type: 'zones', label: 'Zones', rows: true},
  {type: 'locks', label: 'Locks', rows: true},
  {type: 'samples', label: 'Samples', rows: true},
  {type: 'counters', label: 'Counters', rows: true},
]);

const MOST_RANKS_WITH_ROWS = 16, MOST_RANKS_WITH_COUNTERS = 2;
const SHORTEST_VIEW_NS = 20, LONGEST_VIEW_NS = 1e16;

class View {
  /** @param {Trace} trace @param {() => void} changed */
  constructor(trace, changed) {
    this.trace = trace;
    this.changed = changed;
    /** null follows the whole run, also as it grows. @type {{start: number, duration: number} | null} */
    this.window = null;
    this.ranks = '';
    /** @type {Map<string, boolean>} */
    this.switches = new Map();
    /** What a finding or a cell pointed at. @type {{rank: number, begin: number, end: number} | null} */
    this.focus = null;
    this.saveTimer = 0;
  }

  get start() {
    return this.window?.start ?? this.trace.meta.begin;
  }

  get duration() {
    return this.window?.duration ?? Math.max(SHORTEST_VIEW_NS, this.trace.meta.end - this.trace.meta.begin);
  }

  shownRanks() {
    const wanted = parseRanks(this.ranks);
    return this.trace.meta.ranks.filter(({rank}) => wanted?.(rank) ?? true);
  }

  /** @param {TrackType} type @param {number} rankCount */
  shows(type, rankCount) {
    const rows = LAYERS.some(layer => layer.type === type && layer.rows);
    return this.switches.get(type) ?? (!rows || rankCount <= (type === 'counters' ? MOST_RANKS_WITH_COUNTERS : MOST_RANKS_WITH_ROWS));
  }

  /** Takes the window as it is, even past the run, so that two pages can share a scale. @param {number} start @param {number} duration */
  setWindow(start, duration) {
    this.window = {start, duration: clamp(duration, SHORTEST_VIEW_NS, LONGEST_VIEW_NS)};
    this.update();
  }

  /** Keeps the window on the run. @param {number} start @param {number} duration */
  moveTo(start, duration) {
    const {begin, end} = this.trace.meta;
    this.setWindow(clamp(start, Math.min(begin, end - duration), Math.max(begin, end - duration)), duration);
  }

  /** @param {number} factor @param {number} anchor the share of the window that lies left of what stays put */
  zoom(factor, anchor) {
    const duration = Math.max(SHORTEST_VIEW_NS, this.duration * factor), {begin, end} = this.trace.meta;
    if (factor < 1 || duration < end - begin) return this.moveTo(this.start + anchor * (this.duration - duration), duration);
    this.window = null;
    this.update();
  }

  /** Shows a period with some of what came before and after. @param {number} rank @param {number} begin @param {number} end */
  goTo(rank, begin, end) {
    const length = Math.max(end - begin, 1000), whole = this.trace.meta.end - this.trace.meta.begin;
    if (rank >= 0 && !this.shownRanks().some(shown => shown.rank === rank)) this.ranks = '';
    this.focus = {rank, begin, end};
    this.moveTo(begin - length * 0.75, Math.min(whole, length * 2.5));
  }

  reset() {
    this.window = this.focus = null;
    this.ranks = '';
    this.update();
  }

  update() {
    // Browsers refuse an address that changes with every frame.
    clearTimeout(this.saveTimer);
    this.saveTimer = window.setTimeout(() => this.save(), 120);
    this.changed();
  }

  save() {
    const parts = this.window ? [`start=${formatSeconds(this.start)}`, `duration=${formatSeconds(this.duration)}`] : [];
    if (this.ranks) parts.push(`ranks=${this.ranks.replace(/\s/g, '')}`);
    for (const [type, on] of this.switches) parts.push(`${type}=${Number(on)}`);
    history.replaceState(null, '', `#${parts.join('&')}`);
  }

  load() {
    const saved = new URLSearchParams(location.hash.slice(1));
    const start = parseDuration(saved.get('start') ?? ''), duration = parseDuration(saved.get('duration') ?? '');
    const from = Number.isNaN(start) ? this.trace.meta.begin : start;
    const length = clamp(duration > 0 ? duration : this.trace.meta.end - from, SHORTEST_VIEW_NS, LONGEST_VIEW_NS);
    const ranks = saved.get('ranks') ?? '';
    clearTimeout(this.saveTimer);
    this.window = Number.isNaN(start) && !(duration > 0) ? null : {start: from, duration: length};
    this.ranks = parseRanks(ranks) ? ranks : '';
    this.switches = new Map(LAYERS.filter(({type}) => saved.has(type)).map(({type}) => [type, saved.get(type) !== '0']));
    this.changed();
  }
}
