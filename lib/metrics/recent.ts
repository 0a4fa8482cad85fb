import { overlapNs } from '../analysis/context';
import type { TaskRecord } from '../analysis/observer';
import type { StallEvent } from '../events';
import type { Sink } from './feed';

/** The window moves on by one of these at a time. */
export const SLICES = 20;

interface Slice {
  /** Its start, in slices since time 0. */
  number: number;
  activeNs: number;
  delayNs: number;
  poolWaitNs: number;
}

const emptySlice = (number: number): Slice => ({ number, activeNs: 0, delayNs: 0, poolWaitNs: 0 });

/** The figures of a sliding window. Events are placed by when they happened, not by when they were decoded. */
export class Recent implements Sink {
  private readonly ring = Array.from({ length: SLICES }, () => emptySlice(-1));
  private readonly sliceNs: number;

  constructor(windowNs: number) {
    this.sliceNs = Math.ceil(windowNs / SLICES);
  }

  delay(startNs: number, durationNs: number): void {
    this.addActive(startNs, startNs + durationNs);
    this.raise('delayNs', startNs + durationNs, durationNs);
  }

  /** A request may be served in the stall that held it up, before that has been reported as a delay. */
  stall({ startNs, durationNs, ongoing }: StallEvent): void {
    if (ongoing) this.raise('delayNs', startNs + durationNs, durationNs);
  }

  task({ startNs, waitNs }: TaskRecord): void {
    this.raise('poolWaitNs', startNs, waitNs);
  }

  running(task: TaskRecord): void {
    this.task(task);
  }

  /** Utilization is a share of the whole window, so that the first busy moments of a process are not an overload. */
  at(nowNs: number): { utilization: number; delayNs: number; poolWaitNs: number } {
    const oldest = Math.floor(nowNs / this.sliceNs) - SLICES + 1;
    const slices = this.ring.filter(({ number }) => number >= oldest);
    return {
      utilization: slices.reduce((sum, { activeNs }) => sum + activeNs, 0) / (nowNs - oldest * this.sliceNs),
      delayNs: Math.max(0, ...slices.map(({ delayNs }) => delayNs)),
      poolWaitNs: Math.max(0, ...slices.map(({ poolWaitNs }) => poolWaitNs)),
    };
  }

  /** Undefined for one that has left the ring. */
  private slice(number: number): Slice | undefined {
    if (number < 0) return undefined;
    const at = number % SLICES;
    if (this.ring[at].number < number) this.ring[at] = emptySlice(number);
    return this.ring[at].number === number ? this.ring[at] : undefined;
  }

  private addActive(startNs: number, endNs: number): void {
    const { sliceNs } = this;
    const last = Math.floor(endNs / sliceNs);
    for (let number = Math.max(Math.floor(startNs / sliceNs), last - SLICES + 1); number <= last; number++) {
      const slice = this.slice(number);
      if (slice) slice.activeNs += overlapNs(startNs, endNs, number * sliceNs, (number + 1) * sliceNs);
    }
  }

  private raise(key: 'delayNs' | 'poolWaitNs', timeNs: number, valueNs: number): void {
    const slice = this.slice(Math.floor(timeNs / this.sliceNs));
    if (slice && valueNs > slice[key]) slice[key] = valueNs;
  }
}
