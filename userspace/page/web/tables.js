// The lists of the JSON report as sortable tables. A key's ending tells its unit.
'use strict';

/** @typedef {Record<string, unknown>} TableRow */

const FIRST_ROWS = 200;
/** They have a better place in the page. */
const NOT_TABLES = ['findings', 'notes'];
/** Columns that only programs need. */
const NOT_COLUMNS = ['module', 'offset'];
/** Numbers that name something, and so have no thousands separators. */
const IDENTIFIERS = /^(rank|src|dst|line|level|tag|pid|.*_rank|.*index)$/;

/** @param {string} key */
function columnTitle(key) {
  const words = key.replace(/_s$/, '').replaceAll('_', ' ').replace(/\bmpi\b/, 'MPI').replace('gbps', 'Gbit/s');
  return words[0].toUpperCase() + words.slice(1);
}

/** @param {string} key @param {unknown} value */
function formatCell(key, value) {
  if (value === null || value === undefined) return '–';
  if (typeof value === 'boolean') return value ? 'yes' : 'no';
  if (typeof value !== 'number' || IDENTIFIERS.test(key)) return String(value);
  if (/(^|_)(start|first|last|begin|end|at)_s$/.test(key)) return `${formatSeconds(value * 1e9)} s`;
  if (key.endsWith('_s')) return formatDuration(value * 1e9);
  if (key.endsWith('bytes')) return formatBytes(value);
  return key.endsWith('share') ? formatPercent(value) : formatCount(value);
}

/** Unknown values come last either way. @param {unknown} a @param {unknown} b @param {number} direction */
function compareCells(a, b, direction) {
  if (a == null || b == null) return Number(a == null) - Number(b == null);
  return direction * (typeof a === 'number' && typeof b === 'number' ? a - b : String(a).localeCompare(String(b), 'en', {numeric: true}));
}

class Tables {
  constructor() {
    /** @type {Map<string, TableRow[]>} */
    this.lists = new Map();
    this.name = 'functions';
    this.key = '';
    this.direction = 1;
    this.limit = FIRST_ROWS;
  }

  /** @param {Meta['report']} report */
  setReport(report) {
    this.lists.clear();
    for (const [name, list] of Object.entries(report))
      if (Array.isArray(list) && typeof list[0] === 'object' && !NOT_TABLES.includes(name)) this.lists.set(name, list);
    if (!this.lists.has(this.name)) [this.name = ''] = this.lists.keys();
    byId('tables-section', HTMLElement).hidden = !this.lists.size;
    this.draw();
  }

  /** @param {Partial<Tables>} change */
  change(change) {
    Object.assign(this, change).draw();
  }

  /** @param {string} key @param {boolean} numeric */
  heading(key, numeric) {
    const direction = key === this.key ? -this.direction : numeric && !IDENTIFIERS.test(key) ? -1 : 1;
    const ariaSort = key !== this.key ? 'none' : this.direction > 0 ? 'ascending' : 'descending';
    return element('th', {ariaSort, className: numeric ? 'number' : ''},
      element('button', {onclick: () => this.change({key, direction})}, columnTitle(key)));
  }

  draw() {
    const rows = [...this.lists.get(this.name) ?? []];
    const keys = Object.keys(rows[0] ?? {})
      .filter(key => !NOT_COLUMNS.includes(key) && rows.some(row => row[key] != null && typeof row[key] !== 'object'));
    const numeric = new Set(keys.filter(key => rows.some(row => typeof row[key] === 'number')));
    /** @param {TableRow} row */
    const line = row => element('tr', {}, ...keys.map(key =>
      element('td', numeric.has(key) ? {className: 'number', title: String(row[key] ?? 'unknown')} : {}, formatCell(key, row[key]))));

    if (this.key) rows.sort((a, b) => compareCells(a[this.key], b[this.key], this.direction));
    byId('tabs', HTMLElement).replaceChildren(...[...this.lists.keys()].map(name => element('button', {
      role: 'tab', ariaSelected: String(name === this.name), onclick: () => this.change({name, key: '', limit: FIRST_ROWS}),
    }, columnTitle(name))));
    byId('table', HTMLElement).replaceChildren(
      element('table', {}, element('thead', {}, element('tr', {}, ...keys.map(key => this.heading(key, numeric.has(key))))),
        element('tbody', {}, ...rows.slice(0, this.limit).map(line))),
      element('button', {hidden: rows.length <= this.limit, onclick: () => this.change({limit: this.limit * 5})},
        `Show more of ${formatCount(rows.length)} rows`));
  }
}
