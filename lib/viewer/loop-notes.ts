// What the page wants of a loop beyond its timeline: delay, stalls, marks and samples.
import type { Range } from '../analysis/context';
import type { LoopInfo, LoopObserver } from '../analysis/observer';
import type { MarkEvent, StallEvent } from '../events';
import { fromMark } from '../explain/marks';
import type { Upcoming } from '../export/lookahead';
import { toSeries } from './column-writers';
import type { SeriesColumns } from './data';

/** More than any screen has pixels across. */
const DELAY_BINS = 4096;

/** Keeps every item, until there are too many; then every second one, every fourth, and so on. */
export class EvenSample<Item> {
  items: Item[] = [];
  seen = 0;
  stride = 1;

  constructor(private readonly limit: number) {}

  add(item: Item): void {
    if (this.seen++ % this.stride !== 0) return;
    if (this.items.push(item) <= this.limit) return;
    this.items = this.items.filter((_, at) => at % 2 === 0);
    this.stride *= 2;
  }
}

/** Keeps the longest stalls of all the loops. */
export class LongestStalls {
  seen = 0;
  private readonly kept: Array<{ loop: number; stall: StallEvent }> = [];

  constructor(private readonly limit: number) {}

  add(loop: number, stall: StallEvent): void {
    this.seen++;
    if (this.kept.push({ loop, stall: { ...stall, stack: [] } }) >= 2 * this.limit) this.list();
  }

  list(): Array<{ loop: number; stall: StallEvent }> {
    this.kept.sort((left, right) => right.stall.durationNs - left.stall.durationNs).splice(this.limit);
    return this.kept;
  }
}

export interface SharedNotes {
  stalls: LongestStalls;
  marks: EvenSample<{ loop: number; name: string; startNs: number }>;
  /** The process that `explain` ran. */
  storyPid?: number;
}

export class LoopNotes implements LoopObserver {
  private readonly originNs: number;
  private readonly binNs: number;
  /** The longest delay that touches each bin, from the loop's start. */
  private readonly delaysNs: number[] = [];

  constructor(
    readonly info: LoopInfo,
    private readonly loop: number,
    { fromNs, toNs }: Range,
    private readonly shared: SharedNotes,
  ) {
    this.originNs = Math.max(fromNs, info.startNs);
    this.binNs = Math.max(1, Math.ceil((toNs - fromNs) / DELAY_BINS));
  }

  delay(startNs: number, durationNs: number): void {
    const { delaysNs, originNs, binNs } = this;
    const last = Math.min(DELAY_BINS, Math.floor((startNs + durationNs - originNs) / binNs));
    while (delaysNs.length <= last) delaysNs.push(0);
    for (let bin = Math.max(0, Math.floor((startNs - originNs) / binNs)); bin <= last; bin++)
      if (durationNs > delaysNs[bin]) delaysNs[bin] = durationNs;
  }

  stall(stall: StallEvent): void {
    this.shared.stalls.add(this.loop, stall);
  }

  /** Of the marks of `explain`, the timeline shows the printed lines. */
  mark({ name, startNs }: MarkEvent): void {
    const entry = fromMark(name);
    if (entry) this.shared.storyPid ??= this.info.pid;
    if (!entry || entry.kind === 'print')
      this.shared.marks.add({ loop: this.loop, name: entry?.text ?? name, startNs });
  }

  delaySeries(): SeriesColumns {
    const values = [...this.delaysNs, 0];
    return toSeries(
      values.flatMap(
        (ns, bin): Array<[number, number]> => (ns === values[bin - 1] ? [] : [[this.originNs + bin * this.binNs, ns]]),
      ),
    );
  }
}

export interface Sample {
  loop: number;
  timeNs: number;
  weightNs: number;
  phase: number;
  /** Of the StackTable. */
  node: number;
}

/** Gives each sample the phase that it fell in. A GC pause, in which the profiler sees no stack, counts as one of `gcNode`. */
export function samplesOf(loop: number, upcoming: Upcoming, gcNode: number, kept: EvenSample<Sample>): LoopObserver {
  const { samples, pauses } = upcoming;
  return {
    phase(phase, startNs, durationNs) {
      const endNs = startNs + durationNs;
      if (upcoming.nextNs >= endNs) return;
      upcoming.dropBefore(startNs);
      while (Math.min(samples.middleNs, pauses.middleNs) < endNs) {
        const next = samples.middleNs < pauses.middleNs ? samples : pauses;
        const node = next === samples ? samples.value : gcNode;
        kept.add({ loop, phase, node, timeNs: Math.round(next.middleNs), weightNs: next.endNs - next.startNs });
        next.shift();
      }
      upcoming.dropBefore(endNs);
    },
  };
}
