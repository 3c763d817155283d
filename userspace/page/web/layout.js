// Gives each track of the shown ranks its place from top to bottom.
'use strict';

/**
 * @typedef {{track: Track, y: number, height: number, label: string}} Row
 * @typedef {{rank: Rank, y: number, height: number, rows: Row[], main: Row, tracks: Track[]}} Band one rank's rows
 * @typedef {{bands: Band[], byRank: Map<number, Band>, hosts: {name: string, y: number, height: number}[],
 *            height: number, laneHeight: number}} Layout
 */

/** Tracks that are not named here are drawn over others. @type {Partial<Record<TrackType, number>>} */
const ROW_HEIGHTS = {calls: 0, frames: 16, zones: 16, locks: 13, samples: 13, requests: 5, counters: 22};

/** @param {View} view @param {number} room the height that is free without scrolling @returns {Layout} */
function layOut(view, room) {
  const {byRank} = view.trace, ranks = view.shownRanks();
  const types = new Set(/** @type {TrackType[]} */ (Object.keys(ROW_HEIGHTS)).filter(type => view.shows(type, ranks.length)));
  const shown = ranks.map(({rank}) => (byRank.get(rank) ?? []).filter(track => types.has(track.head.type)));
  const lanes = shown.flat().filter(track => track.head.type === 'calls').length;
  const others = shown.flat().reduce((sum, track) => sum + (ROW_HEIGHTS[track.head.type] ?? 0), 0);
  const pitch = clamp(Math.floor((room - others - 8) / Math.max(1, lanes)), others ? 24 : 3, others ? 48 : 64);
  const gap = pitch >= 24 ? Math.round(pitch / 3) : pitch >= 12 ? 3 : pitch >= 6 ? 1 : 0;
  /** @type {Layout} */
  const layout = {bands: [], byRank: new Map(), hosts: [], height: 4, laneHeight: pitch - gap};

  ranks.forEach((rank, i) => {
    if (layout.hosts.at(-1)?.name !== rank.host) layout.hosts.push({name: rank.host, y: layout.height, height: 0});
    const top = layout.height;
    const rows = shown[i].map((track, n) => {
      const above = shown[i][n - 1]?.head;
      // One row of requests is lower than its label.
      if (track.head.type === 'counters' && above?.type === 'requests' && !above.level) layout.height += 5;
      const height = ROW_HEIGHTS[track.head.type] || layout.laneHeight + Math.min(1, gap);
      layout.height += height;
      return {track, y: layout.height - height, height: height - (gap ? 1 : 0), label: track.head.label};
    });
    const main = rows.find(row => row.track.head.type === 'calls') ?? rows[0];
    const band = {rank, y: top, height: layout.height - top, rows, main, tracks: byRank.get(rank.rank) ?? []};
    const host = layout.hosts[layout.hosts.length - 1];
    host.height = layout.height - host.y;
    layout.height += Math.max(0, gap - 1);
    layout.bands.push(band);
    layout.byRank.set(rank.rank, band);
  });
  layout.height += 4;
  return layout;
}
