// The sampled stacks as a flame graph.
'use strict';

/** @typedef {{name: string, total: number, own: number, parent: FlameNode | null, children: Map<string, FlameNode>}} FlameNode */

const FLAME_ROW = 20, LEAST_FLAME_SHARE = 0.001;

/** @param {Meta} meta @param {string} rank empty for all */
function buildFlame(meta, rank) {
  /** @param {string} name @param {FlameNode | null} parent @returns {FlameNode} */
  const makeNode = (name, parent) => ({name, total: 0, own: 0, parent, children: new Map()});
  const root = makeNode('all', null), {samples} = meta;
  for (let i = 0; i < samples.length; i += 3) {
    if (rank && samples[i] !== Number(rank)) continue;
    let node = root;
    root.total += samples[i + 2];
    for (const [symbol] of stackSites(meta, samples[i + 1]).reverse()) {
      const child = node.children.get(symbol) ?? makeNode(symbol || '[unknown]', node);
      node.children.set(symbol, child);
      node = child;
      node.total += samples[i + 2];
    }
    node.own += samples[i + 2];
  }
  return root;
}

/** Fills the width with focus, below its callers. @param {Meta} meta @param {FlameNode} root @param {FlameNode} focus */
function paintFlame(meta, root, focus) {
  const holder = byId('flame', HTMLElement), holderWidth = holder.clientWidth, line = [];
  let rows = 0;
  /** @param {FlameNode} node @param {number} depth @param {number} left @param {number} width */
  const addBox = (node, depth, left, width) => {
    const box = element('div', {className: width * holderWidth < 28 ? 'narrow' : '',
      onclick: () => paintFlame(meta, root, node), onmouseleave: hideTip}, node.name);
    const hash = [...node.name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 9973, 0);
    /** @param {number} count */
    const share = count => `${formatCount(count)} samples (${formatPercent(count / root.total)})`;
    Object.assign(box.style, {left: `${left * 100}%`, width: `${width * 100}%`, top: `${depth * FLAME_ROW}px`,
      background: meta.pastels[hash % meta.pastels.length]});
    box.onmousemove = event => showTip(event, {title: node.name, rows: [['Inclusive', share(node.total)], ['Exclusive', share(node.own)]]});
    holder.append(box);
    rows = Math.max(rows, depth + 1);
  };

  holder.replaceChildren();
  for (let node = focus.parent; node; node = node.parent) line.unshift(node);
  line.forEach((node, depth) => addBox(node, depth, 0, 1));
  const pending = [{node: focus, depth: line.length, left: 0}];
  for (const {node, depth, left} of pending) {
    addBox(node, depth, left, node.total / focus.total);
    let at = left;
    for (const child of [...node.children.values()].sort((a, b) => b.total - a.total)) {
      if (child.total / focus.total >= LEAST_FLAME_SHARE) pending.push({node: child, depth: depth + 1, left: at});
      at += child.total / focus.total;
    }
  }
  holder.style.height = `${rows * FLAME_ROW}px`;
}

/** @param {Meta} meta */
function drawFlame(meta) {
  const select = byId('flame-rank', HTMLSelectElement), ranks = [...new Set(meta.samples.filter((_, i) => i % 3 === 0))];
  byId('flame-section', HTMLElement).hidden = !ranks.length;
  if (!ranks.length) return;
  fillSelect(select, [['', 'all ranks'], ...ranks.sort((a, b) => a - b).map(rank => [String(rank), `rank ${rank}`])]);
  select.onchange = () => drawFlame(meta);
  const root = buildFlame(meta, select.value);
  paintFlame(meta, root, root);
}
