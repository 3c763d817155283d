// The words that the timeline shows on hover.
'use strict';

const MOST_FRAMES_IN_TIP = 12;

/** The symbol and place of each frame, innermost first. @param {Meta} meta @param {number} stack */
function stackSites(meta, stack) {
  const sites = [];
  for (let at = stack; at > 0; at = meta.stacks[2 * at + 1]) sites.push(meta.sites[meta.stacks[2 * at]]);
  return sites;
}

/** @param {Meta} meta @param {number} stack */
function describeStack(meta, stack) {
  const lines = stackSites(meta, stack).map(site => site.filter(Boolean).join('  '));
  return [...lines.slice(0, MOST_FRAMES_IN_TIP), ...lines.length > MOST_FRAMES_IN_TIP ? ['…'] : []].join('\n');
}

/** @param {Meta} meta @param {TrackHead} head */
function describeLane(meta, head) {
  const thread = meta.threads[head.thread], host = meta.ranks.find(({rank}) => rank === head.rank)?.host;
  return `${head.rank}${host ? ` on ${host}` : ''}${head.thread ? `, thread ${thread.name} (${thread.tid})` : ''}`;
}

/** @param {number} bytes @param {string} word @param {number} peer */
function describeTransfer(bytes, word, peer) {
  const exact = bytes >= 1024 ? ` (${formatCount(bytes)} bytes)` : '';
  return [bytes >= 0 && formatBytes(bytes) + exact, peer >= 0 && `${word} rank ${peer}`].filter(Boolean).join(' ');
}

/** @param {Trace} trace @param {Track} track @param {number} i @returns {Tip} */
function describeSpan(trace, track, i) {
  const {meta} = trace, {type, name} = track.head, shape = trace.shapes.get(track.shape[i]);
  const [symbol, place] = meta.sites[shape.site], length = track.end[i] - track.begin[i], value = track.value[i];
  const waited = type === 'calls' && value > 0 &&
    `${formatDuration(value)}${shape.cause >= 0 ? ` for rank ${shape.cause}` : ''} (${meta.texts[shape.why]})`;
  const suffix = type === 'requests' ? ' request' : type === 'frames' ? ` of ${name}` : type === 'marks' ? `(${value})` : '';
  return {
    title: spanName(trace, track, i) + suffix,
    rows: [
      ['Rank', describeLane(meta, track.head)],
      ['Start', `${formatSeconds(track.begin[i])} s`],
      [type === 'samples' ? 'Period' : 'Duration', length > 0 && formatDuration(length)],
      ['Waiting', waited],
      ['Rows lost', type === 'gaps' && value > 0 && formatCount(value)],
      ['Mutex', type === 'locks' && `0x${value.toString(16)}`],
      ['Sent', describeTransfer(shape.sent, 'to', shape.to)],
      ['Received', describeTransfer(shape.received, 'from', shape.from)],
      ['Tag', shape.tag >= 0 && String(shape.tag)],
      ['Communicator', meta.comms[shape.comm]],
      ['Called from', symbol],
      ['Source', place],
      ['Stack', describeStack(meta, shape.stack)],
      ['Note', meta.flagNotes.filter(([flag]) => shape.flags & flag).map(([, text]) => text).join('\n')],
    ],
  };
}

/** @param {Trace} trace @param {Track} track @param {number} start @param {number} length @returns {Tip} */
function describeShares({meta}, track, start, length) {
  const times = new Float64Array(track.layers), {first, last} = track.range(start, start + length);
  track.times(start, length, 1, times);
  /** @type {Tip['rows']} */
  const shares = [...times].map((time, k) =>
    [track.layers > 1 ? meta.kinds[k].name : track.head.type, time > 0 && !track.head.untimed && formatPercent(time / length)]);
  return {
    title: `${track.bins ? 'About ' : `${formatCount(last - first)} ${track.head.type} in `}${formatDuration(length)}`,
    rows: [['Rank', describeLane(meta, track.head)], ['Start', `${formatSeconds(start)} s`], ...shares],
  };
}

/** @param {Trace} trace @param {Track} track @param {number} time @returns {Tip | null} */
function describeCounter({meta, shapes}, track, time) {
  const i = firstAbove(track.begin, time) - 1;
  return i < 0 ? null : {
    title: `${track.head.name}: ${formatUnit(track.value[i], track.head.unit)}`,
    rows: [
      ['Rank', describeLane(meta, track.head)],
      ['Since', `${formatSeconds(track.begin[i])} s`],
      ['Stack', describeStack(meta, shapes.columns.stack[track.shape[i]])],
    ],
  };
}
