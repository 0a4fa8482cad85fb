import type { PoolState } from '../analysis/observer';

/** How the pool's threads competed for cores. */
export interface CpuLoad {
  cores: number;
  /** The share of a task's run in which it wants a core. */
  share: number;
  /** The most tasks that were outstanding: no pool has more than that to run at once. */
  peakTasks: number;
}

/** The time between two states. Its demand and held time are 0 unless both were measured. */
interface Interval {
  fromNs: number;
  toNs: number;
  demandNs: number;
  heldNs: number;
  peakTasks: number;
}

/** Some minutes' worth. */
const INTERVALS_KEPT = 4096;

/** The recent history of a pool's use of the cores. */
export class PoolLoad {
  private readonly intervals: Interval[] = [];
  private cores: number | undefined;

  add(before: PoolState | undefined, state: PoolState, size: number): void {
    this.cores = state.cores;
    if (state.peakQueued === 0) return;
    const { timeNs: toNs } = state;
    const interval = {
      fromNs: before?.timeNs ?? -Infinity,
      toNs,
      demandNs: 0,
      heldNs: 0,
      peakTasks: state.peakQueued + size,
    };
    if (before?.demandNs !== undefined && state.demandNs !== undefined && before.queued > 0 && state.running > 0) {
      interval.demandNs = state.demandNs - before.demandNs;
      interval.heldNs = ((before.running + state.running) / 2) * (toNs - before.timeNs);
    }
    if (this.intervals.push(interval) > 2 * INTERVALS_KEPT) this.intervals.splice(0, INTERVALS_KEPT);
  }

  /** Undefined if none of that time was measured. */
  within(fromNs: number, toNs: number): CpuLoad | undefined {
    const { cores, intervals } = this;
    let [demandNs, heldNs, peakTasks] = [0, 0, 1];
    for (const interval of intervals.slice(intervals.findLastIndex((each) => each.toNs <= fromNs) + 1)) {
      if (interval.fromNs >= toNs) break;
      demandNs += interval.demandNs;
      heldNs += interval.heldNs;
      peakTasks = Math.max(peakTasks, interval.peakTasks);
    }
    return cores && heldNs > 0 ? { cores, peakTasks, share: Math.max(0, Math.min(1, demandNs / heldNs)) } : undefined;
  }
}
