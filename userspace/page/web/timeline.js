// The timeline: draws a view, and changes it with the mouse and the keys.
'use strict';

const GUTTER = 156, STRIP_HEIGHT = 38;

/** Calls move with the distance from where the drag began, until the button is let go.
 * @param {HTMLElement} target @param {(down: PointerEvent) => (move: PointerEvent) => void} begin */
function onDrag(target, begin) {
  target.addEventListener('pointerdown', down => {
    if (down.button) return;
    target.setPointerCapture(down.pointerId);
    target.onpointermove = begin(down);
  });
  target.addEventListener('lostpointercapture', () => { target.onpointermove = null; });
}

/** @param {Arrow} arrow @param {number} x @param {number} y */
function distanceTo({x0, y0, x1, y1}, x, y) {
  const along = clamp(((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / ((x1 - x0) ** 2 + (y1 - y0) ** 2 || 1), 0, 1);
  return Math.hypot(x0 + along * (x1 - x0) - x, y0 + along * (y1 - y0) - y);
}

class Timeline {
  /** @param {Trace} trace */
  constructor(trace) {
    this.view = new View(trace, () => this.redrawSoon());
    this.canvas = byId('lanes', HTMLCanvasElement);
    this.scroller = byId('scroller', HTMLElement);
    this.layout = layOut(this.view, 0);
    this.layoutKey = '';
    this.width = 1;
    this.pending = false;
    /** @type {Arrow[]} */
    this.arrows = [];
    this.watchMouse();
    this.watchStrip();
    this.watchFields();
    document.addEventListener('keydown', event => this.onKey(event));
    window.addEventListener('hashchange', () => this.view.load());
    this.view.load();
  }

  /** @param {Trace} trace */
  setTrace(trace) {
    const {meta, shapes, tracks} = this.view.trace = trace, types = new Set(tracks.map(track => track.head.type));
    const used = new Set(shapes.kind), note = byId('overview-note', HTMLElement);
    /** @param {string} name @param {string} background */
    const key = (name, background, height = '') => {
      const swatch = element('i');
      Object.assign(swatch.style, {background, height});
      return element('span', {}, swatch, name);
    };
    const kinds = meta.kinds.filter((kind, k) => k < meta.callKinds ?
      used.has(k) || meta.strip.some((share, i) => share && i % meta.callKinds === k) : used.has(k) && kind.legend);
    byId('legend', HTMLElement).replaceChildren(key(meta.backgroundName, meta.background),
      ...kinds.map(({name, color, hatched}) => key(name, hatched ? `url(${hatch(color).toDataURL()})` : color)),
      ...types.has('path') ? [key('critical path', INK, '4px')] : []);
    byId('layers', HTMLElement).replaceChildren(...LAYERS.filter(({type}) => types.has(type)).map(({type, label}) => {
      const box = element('input', {type: 'checkbox', name: type});
      box.onchange = () => {
        this.view.switches.set(type, box.checked);
        this.view.update();
      };
      return element('label', {}, box, label);
    }));
    note.hidden = !meta.bins;
    this.layoutKey = '';
    this.draw();
  }

  redrawSoon() {
    if (!this.pending) requestAnimationFrame(() => this.pending && this.draw());
    this.pending = true;
  }

  arrange() {
    const {view} = this, room = Math.max(260, Math.round(innerHeight * 0.64));
    const key = JSON.stringify([room, view.ranks, [...view.switches]]);
    if (key !== this.layoutKey) this.layout = layOut(view, room);
    this.layoutKey = key;
    const height = Math.min(room, this.layout.height);
    this.scroller.style.height = `${height}px`;
    byId('spacer', HTMLElement).style.height = `${this.layout.height}px`;
    this.width = Math.max(50, this.scroller.clientWidth - GUTTER);
    return height;
  }

  draw() {
    const height = this.arrange(), {view, layout, width} = this, {trace, start, duration} = view;
    const pen = sizeCanvas(this.canvas, GUTTER + width, height), top = Math.round(this.scroller.scrollTop);
    /** @type {Scene} */
    const scene = {pen, trace, start, end: start + duration, width, top, height, x: time => (time - start) * width / duration};
    const bands = layout.bands.filter(band => band.y + band.height > top && band.y < top + height);
    const ticks = timeTicks(start, scene.end, width), rankCount = layout.bands.length;

    this.pending = false;
    pen.translate(GUTTER, -top);
    pen.fillStyle = '#edf0f3';
    for (const tick of ticks) pen.fillRect(Math.round(tick.x), top, 1, height);
    paintGround(scene, bands);
    paintGaps(scene, bands, false);
    const single = paintRows(scene, bands);
    paintGaps(scene, bands, true);
    if (view.shows('path', rankCount)) paintPath(scene, bands, layout);
    const arrows = view.shows('messages', rankCount) ? paintMessages(scene, bands, layout) : [];
    this.arrows = arrows ?? [];
    paintMarks(scene, bands);
    paintFocus(scene, layout, view.focus);
    pen.clearRect(-GUTTER, top, GUTTER, height);
    paintLabels(scene, bands, layout, GUTTER);
    paintAxis(sizeCanvas(byId('axis', HTMLCanvasElement), GUTTER + width, 26), ticks, GUTTER, width, 13);
    this.drawStrip();
    this.showState(single, !arrows);
  }

  /** The whole run in small, with the window marked. */
  drawStrip() {
    const {width, view: {start, duration, trace: {meta}}} = this, scale = width / (meta.end - meta.begin || 1);
    const pen = sizeCanvas(byId('strip', HTMLCanvasElement), GUTTER + width, STRIP_HEIGHT);
    const colors = meta.kinds.slice(0, meta.callKinds).map(kind => rgbOf(kind.color));
    const left = clamp((start - meta.begin) * scale, 0, width - 2);
    const right = clamp((start + duration - meta.begin) * scale, left + 2, width);
    Object.assign(pen, {fillStyle: SOFT, textAlign: 'right'}).fillText('whole run, all ranks', GUTTER - 6, STRIP_HEIGHT / 2);
    pen.translate(GUTTER, 0);
    pen.fillStyle = meta.background;
    pen.fillRect(0, 0, width, STRIP_HEIGHT);
    paintShares(pen, {x: 0, y: 0, width, height: STRIP_HEIGHT}, meta.strip.length / meta.callKinds, 255,
      [{y: 0, height: STRIP_HEIGHT, colors, fill: times => times.set(meta.strip)}]);
    if (!this.view.window) return;
    pen.fillStyle = '#ffffff99';
    pen.fillRect(0, 0, left, STRIP_HEIGHT);
    pen.fillRect(right, 0, width - right, STRIP_HEIGHT);
    Object.assign(pen, {strokeStyle: INK, lineWidth: 1.5}).strokeRect(left, 0.75, right - left, STRIP_HEIGHT - 1.5);
  }

  /** @param {boolean} single @param {boolean} arrowsLeftOut */
  showState(single, arrowsLeftOut) {
    const {view, layout} = this, {meta} = view.trace;
    const fields = {start: formatSeconds(view.start), duration: formatSeconds(view.duration), ranks: view.ranks};
    for (const [id, value] of Object.entries(fields)) {
      const field = byId(id, HTMLInputElement);
      if (field !== document.activeElement) Object.assign(field, {value, ariaInvalid: 'false'});
    }
    for (const box of byId('layers', HTMLElement).querySelectorAll('input'))
      box.checked = view.shows(/** @type {TrackType} */ (box.name), layout.bands.length);
    const more = meta.bins ? [] : [!single && 'single calls', arrowsLeftOut && 'arrows'].filter(Boolean);
    byId('status', HTMLElement).textContent = [
      `${formatDuration(view.duration)} shown.`, !single && !view.trace.tracks.some(({head}) => head.untimed) &&
      'Heights are shares of time.',
      more.length && `Zoom in for ${more.join(' and ')}.`,
    ].filter(Boolean).join(' ');
    if (meta.bins) {
      byId('overview-note', HTMLElement).textContent = `Overview only: ${formatCount(meta.calls)} calls are more than ` +
        `this page holds, so time is in steps of ${formatDuration((meta.end - meta.begin) / meta.bins)}. For single ` +
        `calls, zoom in and run show again with --start ${fields.start} --duration ${fields.duration}` +
        (view.ranks ? ` --ranks ${view.ranks.replace(/\s/g, '')}` : '');
    }
  }

  /** @param {number} rank @param {number} begin @param {number} end */
  goTo(rank, begin, end) {
    this.view.goTo(rank, begin, end);
    const height = this.arrange();
    this.scroller.scrollTop = (this.layout.byRank.get(rank)?.main.y ?? 0) - height / 2;
    byId('timeline-section', HTMLElement).scrollIntoView({block: 'nearest'});
  }

  /** What lies under the pointer. @param {MouseEvent} event @returns {{tip: Tip | null, track?: Track, i?: number}} */
  pick(event) {
    const {trace, start, duration} = this.view, point = pointerIn(this.canvas, event);
    const x = point.x - GUTTER, y = point.y + this.scroller.scrollTop, pixel = duration / this.width, time = start + x * pixel;
    const band = this.layout.bands.find(each => y >= each.y && y < each.y + each.height);
    const row = band?.rows.find(each => y <= each.y + each.height);
    /** @param {Track} track @param {number} i */
    const span = (track, i) => ({tip: describeSpan(trace, track, i), track, i});
    /** @param {TrackType} type @param {number} slack */
    const over = (type, slack) => band?.tracks.filter(track => track.head.type === type && track.nearest(time, slack) >= 0)
      .map(track => span(track, track.nearest(time, slack)))[0];

    if (x < 0) return {tip: band ? {title: `Rank ${band.rank.rank}`, rows: [['Host', band.rank.host], ['Row', row?.label]]} : null};
    const mark = row === band?.main && over('marks', 4 * pixel);
    if (mark) return mark;
    if (row?.track.head.type === 'counters') return {tip: describeCounter(trace, row.track, time)};
    if (row) {
      const {track} = row, {first, last} = track.range(time - pixel, time + pixel), i = track.nearest(time, 3 * pixel);
      if (track.bins || last - first > 4) return {tip: describeShares(trace, track, time - pixel, 2 * pixel)};
      if (i >= 0) return span(track, i);
    }
    const arrow = this.arrows.find(each => distanceTo(each, x, y) < 4);
    return arrow ? span(arrow.track, arrow.i) : over('gaps', pixel) ?? {tip: null};
  }

  watchMouse() {
    const {canvas, scroller, view} = this;
    canvas.addEventListener('wheel', event => {
      const x = pointerIn(canvas, event).x - GUTTER, unit = event.deltaMode ? 30 : 1;
      if (x < 0) return;
      event.preventDefault();
      hideTip();
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY) || event.shiftKey)
        view.moveTo(view.start + (event.deltaX || event.deltaY) * unit * view.duration / this.width, view.duration);
      else view.zoom(Math.exp(clamp(event.deltaY * unit, -400, 400) * (event.ctrlKey ? 0.01 : 0.0025)), x / this.width);
    }, {passive: false});
    onDrag(canvas, down => {
      const {start, duration} = view, top = scroller.scrollTop;
      return move => {
        hideTip();
        scroller.scrollTop = top + down.clientY - move.clientY;
        if (view.window) view.moveTo(start + (down.clientX - move.clientX) * duration / this.width, duration);
      };
    });
    canvas.addEventListener('mousemove', event => event.buttons || showTip(event, this.pick(event).tip));
    canvas.addEventListener('mouseleave', hideTip);
    canvas.addEventListener('dblclick', event => {
      const {track, i = 0} = this.pick(event);
      if (track) view.goTo(track.head.rank, track.begin[i], track.end[i]);
      else view.zoom(0.2, clamp((pointerIn(canvas, event).x - GUTTER) / this.width, 0, 1));
    });
    scroller.addEventListener('scroll', () => this.redrawSoon());
  }

  watchStrip() {
    const strip = byId('strip', HTMLCanvasElement), {view} = this;
    /** @param {MouseEvent} event */
    const timeAt = event => {
      const {begin, end} = view.trace.meta;
      return begin + clamp((pointerIn(strip, event).x - GUTTER) / this.width, 0, 1) * (end - begin);
    };
    onDrag(strip, down => {
      if (view.window) view.moveTo(timeAt(down) - view.duration / 2, view.duration);
      return move => {
        if (Math.abs(move.clientX - down.clientX) > 3)
          view.moveTo(Math.min(timeAt(down), timeAt(move)), Math.abs(timeAt(move) - timeAt(down)));
      };
    });
  }

  watchFields() {
    const {view} = this;
    /** Each takes a field's text, and tells whether it was valid. @type {Record<string, (text: string) => boolean>} */
    const setters = {
      start(text) {
        const start = parseDuration(text);
        if (!Number.isNaN(start)) view.setWindow(start, view.duration);
        return !Number.isNaN(start);
      },
      duration(text) {
        const duration = parseDuration(text);
        if (duration > 0) view.setWindow(view.start, duration);
        return duration > 0;
      },
      ranks(text) {
        const wanted = parseRanks(text);
        if (!wanted || !view.trace.meta.ranks.some(({rank}) => wanted(rank))) return false;
        view.ranks = text.trim();
        view.update();
        return true;
      },
    };
    for (const [id, set] of Object.entries(setters)) {
      const field = byId(id, HTMLInputElement);
      field.onchange = () => { field.ariaInvalid = String(!set(field.value)); };
      field.onkeydown = ({key}) => {
        if (key === 'Enter') field.ariaInvalid = String(!set(field.value));
        if (key === 'Escape') field.value = field.defaultValue;
        if (key === 'Escape' || (key === 'Enter' && field.ariaInvalid === 'false')) field.blur();
      };
      field.onfocus = () => { field.defaultValue = field.value; };
      field.onblur = () => this.redrawSoon();
    }
    byId('reset', HTMLElement).onclick = () => view.reset();
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const {view} = this, {target} = event;
    if (event.ctrlKey || event.metaKey || event.altKey || target instanceof HTMLSelectElement ||
        (target instanceof HTMLInputElement && target.type === 'text')) return;
    /** @param {string} id */
    const edit = id => () => {
      byId(id, HTMLInputElement).focus();
      byId(id, HTMLInputElement).select();
    };
    /** @param {number} share */
    const pan = share => () => view.moveTo(view.start + share * view.duration, view.duration);
    /** @param {number} factor */
    const zoom = factor => () => view.zoom(factor, 0.5);
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      s: edit('start'), d: edit('duration'), r: edit('ranks'), 0: () => view.reset(),
      '+': zoom(0.5), '=': zoom(0.5), '-': zoom(2), ArrowLeft: pan(-0.2), ArrowRight: pan(0.2),
    };
    if (actions[event.key]) event.preventDefault();
    actions[event.key]?.();
  }
}
