// Numbers as people read and type them, and small DOM helpers. Users' text only ever becomes text nodes.
'use strict';

const INK = '#1f2933', SOFT = '#5f6b7a', RULE = '#dde2e8', FONT = '12px system-ui, sans-serif';

/** @type {Record<string, number>} */
const DURATION_UNITS = {'': 1e9, ns: 1, us: 1e3, 'µs': 1e3, ms: 1e6, s: 1e9, m: 60e9, min: 60e9, h: 3600e9};

/** @param {number} value @param {number} least @param {number} most */
function clamp(value, least, most) {
  return Math.max(least, Math.min(most, value));
}

/** Three significant digits. @param {number} value @param {number} base @param {string[]} units */
function formatScaled(value, base, units) {
  let i = 0;
  for (; i + 1 < units.length && Math.abs(value) >= base; i++) value /= base;
  const size = Math.abs(value);
  return `${value.toFixed(i === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2)} ${units[i]}`;
}

/** @param {number} ns */
function formatDuration(ns) {
  return formatScaled(ns, 1000, ['ns', 'µs', 'ms', 's']);
}

/** @param {number} bytes */
function formatBytes(bytes) {
  return formatScaled(bytes, 1024, ['B', 'KiB', 'MiB', 'GiB', 'TiB']);
}

/** @param {number} count */
function formatCount(count) {
  return (count || 0).toLocaleString('en-US', {maximumFractionDigits: 2});
}

/** @param {number} share */
function formatPercent(share) {
  return `${(100 * share).toFixed(1)}%`;
}

/** Seconds to the nanosecond, without trailing zeros. @param {number} ns */
function formatSeconds(ns) {
  return (Math.round(ns) / 1e9).toFixed(9).replace(/\.?0+$/, '');
}

/** @param {number} value @param {string} unit */
function formatUnit(value, unit) {
  if (unit === 'bytes') return formatBytes(value);
  if (unit === 'seconds') return formatDuration(value * 1e9);
  return `${value >= 100 ? formatCount(Math.round(value)) : Number(value.toPrecision(3))} ${unit}`.trim();
}

/** Nanoseconds, or NaN. @param {string} text */
function parseDuration(text) {
  const match = /^\s*(-?[\d.]+(?:e[-+]?\d+)?)\s*([a-zµ]*)\s*$/.exec(text.toLowerCase());
  const ns = match ? Math.round(Number(match[1]) * DURATION_UNITS[match[2]]) : NaN;
  return Number.isFinite(ns) ? ns : NaN;
}

/**
 * A test for the ranks in a list such as "0-3,17", or null when text is no such list.
 * @param {string} text @returns {((rank: number) => boolean) | null}
 */
function parseRanks(text) {
  if (!text.trim()) return () => true;
  /** @type {number[][]} */
  const ranges = [];
  for (const part of text.split(',')) {
    const match = /^\s*(\d+)\s*(?:-\s*(\d+)\s*)?$/.exec(part);
    if (!match) return null;
    ranges.push([Number(match[1]), Number(match[2] ?? match[1])]);
  }
  return rank => ranges.some(([first, last]) => rank >= first && rank <= last);
}

/** The smallest of 1, 2 and 5 times a power of ten that reaches least. @param {number} least */
function niceStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find(factor => factor * power >= least) ?? 10);
}

/** @template {HTMLElement} T @param {string} id @param {new () => T} type @returns {T} */
function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page lacks #${id}`);
  return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag @param {Partial<HTMLElementTagNameMap[K]>} properties @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[K]}
 */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Keeps the choice if it is still on offer. @param {HTMLSelectElement} select @param {string[][]} options */
function fillSelect(select, options) {
  const chosen = select.value;
  select.replaceChildren(...options.map(([value, text]) => element('option', {value}, text)));
  if (options.some(([value]) => value === chosen)) select.value = chosen;
}

/** Gives a cleared context that counts in CSS pixels. @param {HTMLCanvasElement} canvas @param {number} width @param {number} height */
function sizeCanvas(canvas, width, height) {
  const scale = window.devicePixelRatio || 1;
  if (canvas.width !== Math.round(width * scale) || canvas.height !== Math.round(height * scale)) {
    canvas.width = Math.round(width * scale);
    canvas.height = Math.round(height * scale);
  }
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  pen.setTransform(scale, 0, 0, scale, 0, 0);
  pen.clearRect(0, 0, width, height);
  Object.assign(pen, {font: FONT, textAlign: 'left', textBaseline: 'middle', imageSmoothingEnabled: false});
  return pen;
}

/** @param {CanvasRenderingContext2D} pen @param {string} text @param {number} width */
function fitText(pen, text, width) {
  const full = pen.measureText(text).width;
  if (full <= width) return text;
  const length = Math.floor(text.length * (width - 14) / full);
  return length < 2 ? '' : `${text.slice(0, length)}…`;
}

/** @param {Element} target @param {MouseEvent} event */
function pointerIn(target, event) {
  const box = target.getBoundingClientRect();
  return {x: event.clientX - box.left, y: event.clientY - box.top};
}

/** @typedef {{title: string, rows: [string, string | false | undefined][]}} Tip Rows without a value are left out. */

/** @param {MouseEvent} event @param {Tip | null} content */
function showTip(event, content) {
  const tip = byId('tip', HTMLElement);
  tip.hidden = !content;
  if (!content) return;
  const rows = content.rows.flatMap(([name, value]) => value ? [element('dt', {}, name), element('dd', {}, value)] : []);
  tip.replaceChildren(element('strong', {}, content.title), element('dl', {}, ...rows));
  tip.style.left = '0';
  const {width, height} = tip.getBoundingClientRect();
  const {clientX: x, clientY: y} = event;
  tip.style.left = `${Math.max(0, x + width + 36 < innerWidth ? x + 14 : x - width - 14)}px`;
  tip.style.top = `${Math.max(0, y + height + 20 < innerHeight ? y + 14 : y - height - 14)}px`;
}

function hideTip() {
  byId('tip', HTMLElement).hidden = true;
}
