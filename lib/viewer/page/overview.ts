import { formatCount, formatDuration, formatPercent, plural } from '../../units';
import { card, element, fill } from './dom';
import type { Loop, Model, Pool } from './model';
import { navigateByKeys } from './navigation';
import { phaseTrack, utilizationTrack } from './phase-tracks';
import { axisTrack, seriesTrack } from './point-tracks';
import { type Track, TrackList } from './track-list';

const HEIGHT = 36;

export function depthTrack(name: string, { depth }: Pool): Track {
  return seriesTrack(depth, {
    name,
    meaning: 'tasks queued',
    colour: 'queue',
    height: HEIGHT,
    format: formatCount,
    leastTop: 4,
  });
}

function addTracks(list: TrackList, { rows, delays, summary }: Loop, pool: Pool | undefined): void {
  const leastTop = summary.stallThresholdNs;
  list.add(axisTrack).classList.add('axis');
  list.add(utilizationTrack(rows, HEIGHT));
  list.add(
    seriesTrack(delays, {
      name: 'Delay',
      meaning: 'longest',
      colour: 'stall',
      height: HEIGHT,
      format: formatDuration,
      leastTop,
    }),
  );
  list.add(phaseTrack('Time by phase', rows, HEIGHT, false));
  const nothing = pool ? 'No task waited for a thread' : 'The thread pool was not used, or could not be traced';
  const draw: Track['draw'] = (painter) => painter.label('muted', nothing, 4, Infinity, HEIGHT / 2);
  list.add(pool?.depth.peak ? depthTrack('Pool queue', pool) : { name: 'Pool queue', height: HEIGHT, draw });
}

function figuresOf({ summary }: Loop): HTMLElement[] {
  return [
    [formatPercent(summary.utilization), 'utilization'],
    [formatDuration(summary.delay.p99Ns), 'delay p99'],
    [formatDuration(summary.delay.maxNs), 'max'],
    plural(summary.iterations, 'iteration').split(' '),
  ].map(([value, name]) => element('span', element('strong', value), ` ${name}`));
}

/** Dragging draws a new range, or moves the one that it begins in. */
function addBrush(list: TrackList, { selection }: Model): void {
  const { whole } = selection;
  const wholeNs = Math.max(1, whole.toNs - whole.fromNs);
  const timeAt = (share: number): number => whole.fromNs + share * wholeNs;
  const brush = list.overlay.appendChild(element('div.brush'));
  selection.watch(() => {
    brush.hidden = selection.lengthNs >= wholeNs;
    brush.style.left = `${((selection.fromNs - whole.fromNs) / wholeNs) * 100}%`;
    brush.style.width = `${(selection.lengthNs / wholeNs) * 100}%`;
  });
  list.onDrag((start) => {
    const { fromNs, toNs } = selection;
    const startNs = timeAt(start);
    if (brush.hidden || startNs < fromNs || startNs > toNs)
      return (share) => selection.show(Math.min(startNs, timeAt(share)), Math.max(startNs, timeAt(share)));
    return (share) => selection.show(fromNs + timeAt(share) - startNs, toNs + timeAt(share) - startNs);
  });
  list.root.ondblclick = () => selection.showAll();
}

/** The whole run of the chosen loop. `redraw` is for a change of theme. */
export function createOverview(model: Model): { root: HTMLElement; redraw(): void } {
  const { selection, loops, pools } = model;
  const list = new TrackList(selection.whole);
  const figures = element('div.figures');
  const chooser = element('select.control', ...loops.map(({ name }) => element('option', name)));
  chooser.ariaLabel = 'The loop of the overview and the flame graph';
  chooser.onchange = () => selection.chooseLoop(chooser.selectedIndex);

  let shown: Loop | undefined;
  selection.watch(() => {
    const loop = loops[selection.loop];
    if (loop === shown) return;
    shown = loop;
    chooser.selectedIndex = selection.loop;
    fill(figures, figuresOf(loop));
    list.clear();
    addTracks(
      list,
      loop,
      pools.find(({ process }) => process === loop.process),
    );
  });
  addBrush(list, model);
  navigateByKeys(list.root, model);
  const hint = element('p.hint', 'Drag to choose a range; double-click to clear it.');
  return {
    root: card('overview', 'Whole run', [loops.length > 1 && chooser, figures], list.root, hint),
    redraw: () => list.draw(),
  };
}
