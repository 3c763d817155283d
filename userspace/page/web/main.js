// Puts the page together, and keeps it fresh when it is served live.
'use strict';

const POLL_MS = 1000;

class Page {
  /** @param {Trace} trace */
  constructor(trace) {
    byId('main', HTMLElement).hidden = false;
    this.timeline = new Timeline(trace);
    this.matrix = new MatrixView(this.timeline);
    this.tables = new Tables();
    this.setTrace(trace);
    window.addEventListener('resize', () => this.drawPictures());
  }

  /** @param {Trace} trace */
  setTrace(trace) {
    const {meta} = trace;
    document.title = `${meta.title} · mpitrace-bpf`;
    byId('title', HTMLElement).textContent = meta.title;
    byId('facts', HTMLElement).textContent = meta.calls ? `${meta.facts} · ${meta.extent}` : meta.facts;
    byId('timeline-section', HTMLElement).hidden = !meta.ranks.length;
    this.listFindings(meta);
    this.tables.setReport(meta.report);
    drawFlame(meta);
    this.timeline.setTrace(trace);
    this.drawPictures();
    byId('contents', HTMLElement).replaceChildren(...[...document.querySelectorAll('section:not([hidden]) h2')].map(heading =>
      element('button', {onclick: () => heading.closest('section')?.scrollIntoView()}, heading.textContent ?? '')));
  }

  /** @param {Meta} meta */
  listFindings({findings, overview, notes, ranks}) {
    const items = findings.map(({text, rank = -1, begin, end = 0}) => begin === undefined || !ranks.length ? text :
      element('button', {className: 'link', onclick: () => this.timeline.goTo(rank, begin, end)}, text));
    byId('findings', HTMLElement).replaceChildren(...items.map(item => element('li', {}, item)));
    byId('overview', HTMLElement).textContent = overview + (ranks.length ? '' : ' There are no single calls here, and so no timeline.');
    byId('notes', HTMLElement).replaceChildren(...notes.map(note => element('li', {}, note)));
  }

  drawPictures() {
    // The matrix is as wide as its neighbour lets it be.
    drawShares(this.timeline);
    this.matrix.draw();
    drawShares(this.timeline);
    drawFrames(this.timeline);
    this.timeline.redrawSoon();
  }

  /** Reloads the trace, but not the view, until the recording has ended. */
  async follow() {
    const badge = byId('live', HTMLElement);
    /** @param {string} address */
    const get = async address => {
      const response = await fetch(address);
      if (!response.ok) throw new Error(response.statusText);
      return response.text();
    };
    Object.assign(badge, {hidden: false, textContent: 'live'});
    try {
      for (let spent = 0; !this.timeline.view.trace.meta.stamp.endsWith('ended');) {
        // The server may share its host with the job, so it rests most of the time.
        await new Promise(resolve => setTimeout(resolve, Math.max(POLL_MS, 4 * spent)));
        const began = performance.now();
        if (!document.hidden && await get('stamp') !== this.timeline.view.trace.meta.stamp)
          this.setTrace(await readTrace(new DOMParser().parseFromString(await get('.'), 'text/html')));
        spent = performance.now() - began;
      }
      badge.textContent = 'recording ended';
    } catch {
      badge.textContent = 'server stopped';
    }
    badge.className = 'ended';
  }
}

document.addEventListener('DOMContentLoaded', async () => {
  try {
    const trace = await readTrace(document), page = new Page(trace);
    Object.assign(window, {page});
    document.body.dataset.state = 'ready';
    if (trace.meta.stamp) page.follow();
  } catch (error) {
    byId('title', HTMLElement).textContent = `Cannot show this trace: ${error instanceof Error ? error.message : error}`;
    byId('facts', HTMLElement).textContent = 'Copy the file again, or write it anew with mpitrace-bpf show.';
    document.body.dataset.state = 'failed';
  }
});
