// The page's data, unpacked so that any stretch of time can be summed up without a walk over all of it.
import { type PhaseColumns, type SeriesColumns, type SpanColumns, USES } from '../data';

export function runningTotals(steps: readonly number[], start = 0): Float64Array {
  const totals = new Float64Array(steps.length);
  for (let at = 0, total = start; at < steps.length; at++) totals[at] = total += steps[at];
  return totals;
}

/** The index of the first of the sorted `values` that is above `limit`, or their length. */
export function firstAbove(values: Float64Array, limit: number, low = 0): number {
  let high = values.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (values[middle] > limit) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** The totals of each use are stored once in this many rows. */
const STRIDE = 16;

export class PhaseRows {
  readonly endsNs: Float64Array;
  readonly iterations: Float64Array;
  private readonly checkpoints: Float64Array;

  constructor(readonly columns: PhaseColumns) {
    const { uses, lengthsNs } = columns;
    this.endsNs = runningTotals(lengthsNs, columns.startNs);
    this.iterations = runningTotals(columns.iterationSteps);
    this.checkpoints = new Float64Array((Math.floor(uses.length / STRIDE) + 1) * USES.length);
    const totals = new Float64Array(USES.length);
    for (let row = 0; row <= uses.length; row++) {
      if (row % STRIDE === 0) this.checkpoints.set(totals, (row / STRIDE) * USES.length);
      if (row < uses.length) totals[uses[row]] += lengthsNs[row];
    }
  }

  startOf(row: number): number {
    return row === 0 ? this.columns.startNs : this.endsNs[row - 1];
  }

  /** The rows, from `first` up to `end`, of the phase or the block at this time. Both are equal where there is none. */
  at(timeNs: number): { first: number; end: number } {
    const { counts, startNs } = this.columns;
    let first = firstAbove(this.endsNs, timeNs);
    if (timeNs < startNs || first === counts.length) return { first, end: first };
    let end = first + 1;
    while (counts[first] < 0) first--;
    while (end < counts.length && counts[end] < 0) end++;
    return { first, end };
  }

  /** Fills `totals` with the time spent on each use before `timeNs`. A block's uses are spread evenly over it. */
  totalsBefore(timeNs: number, totals: Float64Array): void {
    const { uses, lengthsNs } = this.columns;
    const { first, end } = this.at(timeNs);
    const checkpoint = Math.floor(first / STRIDE);
    for (let use = 0; use < USES.length; use++) totals[use] = this.checkpoints[checkpoint * USES.length + use];
    for (let row = checkpoint * STRIDE; row < first; row++) totals[uses[row]] += lengthsNs[row];
    const share = (timeNs - this.startOf(first)) / (this.startOf(end) - this.startOf(first));
    for (let row = first; row < end; row++) totals[uses[row]] += lengthsNs[row] * share;
  }

  /** By the indexes of USES. */
  totalsWithin(fromNs: number, toNs: number): Float64Array {
    const [before, after] = [new Float64Array(USES.length), new Float64Array(USES.length)];
    this.totalsBefore(fromNs, before);
    this.totalsBefore(toNs, after);
    return after.map((total, use) => total - before[use]);
  }
}

export class Spans {
  readonly startsNs: Float64Array;
  /** The latest end of each span and those before it. */
  readonly reachesNs: Float64Array;
  /** The busy time of each span and those before it. */
  readonly busyNs: Float64Array;

  constructor(readonly columns: SpanColumns) {
    const { lengthsNs, idleNs } = columns;
    let reachNs = -Infinity;
    this.startsNs = runningTotals(columns.startStepsNs);
    this.reachesNs = this.startsNs.map((startNs, at) => {
      reachNs = Math.max(reachNs, startNs + lengthsNs[at]);
      return reachNs;
    });
    this.busyNs = runningTotals(lengthsNs.map((lengthNs, at) => lengthNs - idleNs[at]));
  }

  /** The span at this time, or one within `slackNs` of it; -1 if there is none. */
  near(timeNs: number, slackNs: number): number {
    for (const reachNs of [0, slackNs]) {
      const at = firstAbove(this.reachesNs, timeNs - reachNs);
      if (this.startsNs[at] <= timeNs + reachNs) return at;
    }
    return -1;
  }
}

export class Series {
  readonly peak: number;
  private readonly timesNs: Float64Array;

  constructor(private readonly columns: SeriesColumns) {
    this.timesNs = runningTotals(columns.timeStepsNs);
    this.peak = columns.values.reduce((most, value) => Math.max(most, value), 0);
  }

  maxWithin(fromNs: number, toNs: number): number {
    const { timesNs } = this;
    let most = 0;
    for (let at = Math.max(0, firstAbove(timesNs, fromNs) - 1); at < timesNs.length && timesNs[at] < toNs; at++)
      most = Math.max(most, this.columns.values[at]);
    return most;
  }
}
