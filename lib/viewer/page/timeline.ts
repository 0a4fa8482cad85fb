import { describeEnding } from '../../report/terminal';
import { formatDuration, plural } from '../../units';
import { type SpanColumns, USES } from '../data';
import { button, card, chip, element } from './dom';
import type { Loop, Model, Pool } from './model';
import { describeRange, KEY_HELP, navigateByKeys } from './navigation';
import { depthTrack } from './overview';
import { phaseTrack } from './phase-tracks';
import { axisTrack, markTrack } from './point-tracks';
import { spanTrack, stallTrack } from './span-tracks';
import { type Track, TrackList } from './track-list';

function loopTracks({ marks, stalls, rows, stacks, gc, drains }: Loop, { labels }: Model): Array<Track | false> {
  const ifAny = (name: string, lane: SpanColumns): Track | false =>
    lane.counts.length > 0 && spanTrack(name, [lane], labels);
  return [
    marks.length > 0 && markTrack(marks),
    stalls.length > 0 && stallTrack(stalls, labels),
    phaseTrack('Phases', rows, 26, true),
    ifAny('Microtasks', drains),
    stacks.length > 0 && {
      ...spanTrack('JavaScript', stacks, labels),
      note: stacks.length > 1 ? 'sampled' : undefined,
    },
    ifAny('GC', gc),
  ];
}

function poolTracks(pool: Pool, { labels }: Model): Array<Track | false> {
  return [
    pool.depth.peak > 0 && depthTrack('Queue', pool),
    ...pool.threads.map(({ name, tasks }) =>
      spanTrack(name[0].toUpperCase() + name.slice(1).replace('#', ''), [tasks], labels),
    ),
  ];
}

function addGroups(list: TrackList, model: Model): void {
  const { loops, pools, findings, selection } = model;
  const addGroup = (id: string, title: string, remark: string, tracks: Array<Track | false>): HTMLDetailsElement => {
    const group = Object.assign(element('details.group', element('summary', title, element('small', remark))), {
      id,
      open: true,
    });
    for (const track of tracks) if (track) list.add(track, group);
    return list.root.appendChild(group);
  };
  const groups: HTMLElement[] = [];
  for (const process of new Set(loops.map((loop) => loop.process))) {
    for (const [at, loop] of loops.entries()) {
      const { summary } = loop;
      const remark = plural(summary.stalls, 'stall') + describeEnding(summary.ended);
      if (loop.process === process)
        groups[at] = addGroup(`loop-${at}`, `Loop of ${loop.name}`, remark, loopTracks(loop, model));
    }
    for (const pool of pools.filter((each) => each.process === process)) {
      const size = pool.size === undefined ? 'size unknown' : plural(pool.size, 'thread');
      const isUsed = pool.threads.length > 0 || pool.depth.peak > 0;
      if (!isUsed) continue;
      const group = addGroup(`pool-${process}`, `Thread pool of pid ${pool.pid}`, size, poolTracks(pool, model));
      // Among several processes, a pool with no finding starts closed, so that the loops can be compared.
      group.open = pools.length === 1 || findings.some(({ phase, worst }) => !phase && worst.pid === pool.pid);
    }
  }
  let chosen: HTMLElement | undefined;
  selection.watch(() => {
    if (loops.length === 1 || chosen === groups[selection.loop]) return;
    chosen?.classList.remove('chosen');
    chosen = groups[selection.loop];
    chosen.classList.add('chosen');
  });
}

function addGestures(list: TrackList, { selection }: Model): void {
  list.onDrag((start) => {
    const { fromNs, toNs, lengthNs } = selection;
    return (share) => selection.show(fromNs - (share - start) * lengthNs, toNs - (share - start) * lengthNs);
  });
  list.root.ondblclick = (event) => {
    const span = list.detailsAt(event)?.span;
    if (span) selection.frame(span.startNs, span.durationNs);
  };
  const onWheel = (event: WheelEvent): void => {
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
    // A pinch arrives as the wheel with Ctrl. The wheel alone is left to scroll the page.
    if (event.ctrlKey || event.metaKey)
      selection.zoom(Math.exp(Math.max(-50, Math.min(50, event.deltaY * pixels)) / 120), list.shareAt(event));
    else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) selection.pan((sideways * pixels) / 1000);
    else return;
    event.preventDefault();
  };
  list.root.addEventListener('wheel', onWheel, { passive: false });
}

/** Names the colours, and gives the chosen loop's time in each within the range. */
function createLegend({ loops, selection, range }: Model): HTMLElement {
  const totals = loops.map(({ rows }) => rows.totalsWithin(range.fromNs, range.toNs));
  const entries = USES.map((use, at) => ({ use, at, value: element('b') })).filter(({ at }) =>
    totals.some((each) => each[at] > 0),
  );
  const whose = element('small');
  selection.watch(() => {
    if (loops.length > 1) whose.textContent = `in ${loops[selection.loop].name}`;
    const within = loops[selection.loop].rows.totalsWithin(selection.fromNs, selection.toNs);
    for (const { at, value } of entries) value.textContent = formatDuration(Math.round(within[at]));
  });
  return element('div.legend', ...entries.map(({ use, value }) => element('span', chip(use), value)), whose);
}

export function createTimeline(model: Model): HTMLElement {
  const { selection } = model;
  const list = new TrackList(selection);
  const readout = element('span.readout');
  list.add(axisTrack).classList.add('axis');
  addGroups(list, model);
  addGestures(list, model);
  navigateByKeys(list.root, model);
  selection.watch(() => {
    list.draw();
    readout.textContent = describeRange(selection);
    Object.assign(readout.dataset, { fromNs: selection.fromNs, toNs: selection.toNs });
  });
  const controls = element(
    'div.controls',
    button('−', 'Zoom out', () => selection.zoom(2)),
    button('+', 'Zoom in', () => selection.zoom(0.5)),
    button('Show all', 'Show all', () => selection.showAll()),
  );
  const hint = element('p.hint', `Drag to pan; Ctrl and the wheel, or a double-click, to zoom. Keys: ${KEY_HELP}.`);
  return card('timeline', 'Timeline', [readout, controls], createLegend(model), list.root, hint);
}
