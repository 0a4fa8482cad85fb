// Replays the tasks of one spell, arriving when they did, on pools of other sizes.
import { Histogram } from '../analysis/histogram';
import type { CpuLoad } from './pool-load';
import { dnsThreads } from './pool-spells';
import { type TaskSpan, TaskWindow } from './task-window';
import type { Finding } from './types';

const MAX_POOL_SIZE = 1024;

/** When each of a set of threads is next free, as a binary heap. */
class Threads {
  private readonly freeNs: Float64Array;

  constructor(count: number) {
    this.freeNs = new Float64Array(count).fill(-Infinity);
  }

  get firstFreeNs(): number {
    return this.freeNs[0];
  }

  occupyFirstUntil(ns: number): void {
    const heap = this.freeNs;
    let at = 0;
    for (let child = 1; child < heap.length; child = at * 2 + 1) {
      if (child + 1 < heap.length && heap[child + 1] < heap[child]) child++;
      if (heap[child] >= ns) break;
      heap[at] = heap[child];
      at = child;
    }
    heap[at] = ns;
  }
}

class ImaginedPool {
  readonly waits = new Histogram();
  readonly latencies = new Histogram();
  private readonly threads: Threads;
  private readonly lookupThreads: Threads;

  constructor(
    readonly size: number,
    private readonly isReal: boolean,
  ) {
    this.threads = new Threads(size);
    this.lookupThreads = new Threads(dnsThreads(size));
  }

  replay(tasks: readonly TaskSpan[], slowdown: number): void {
    const { threads, lookupThreads } = this;
    for (const { name, submitNs, startNs, endNs } of tasks) {
      const isLookup = name.kind === 'dns';
      const threadNs = Math.max(submitNs, threads.firstFreeNs);
      const freeNs = isLookup ? Math.max(threadNs, lookupThreads.firstFreeNs) : threadNs;
      // No task waits longer than it really did, which keeps small errors from adding up over a long spell.
      const fromNs = this.isReal ? startNs : Math.min(freeNs, startNs);
      const toNs = fromNs + (endNs - startNs) * (this.isReal ? 1 : slowdown);
      if (isLookup) lookupThreads.occupyFirstUntil(toNs);
      // A lookup that waits for another holds up nothing else.
      if (freeNs === threadNs) threads.occupyFirstUntil(toNs);
      this.waits.add(Math.round(fromNs - submitNs));
      this.latencies.add(Math.round(toNs - submitNs));
    }
  }
}

export class PoolReplay {
  private readonly pools: ImaginedPool[];
  /** Tasks wait here until the load is known. */
  private pending: TaskSpan[] = [];
  private load: CpuLoad | undefined;

  constructor(
    private readonly size: number,
    /** When the spell began. */
    readonly fromNs: number,
  ) {
    this.pools = [...new Set([1, 2, 4, 8].map((factor) => Math.min(MAX_POOL_SIZE, size * factor)))].map(
      (each) => new ImaginedPool(each, each === size),
    );
  }

  /** The spell's next tasks, and its load so far. Threads spent all but `busyShare` of their time between tasks. */
  add(tasks: readonly TaskSpan[], load: CpuLoad | undefined, busyShare: number): void {
    this.pending = this.pending.concat(tasks).slice(-TaskWindow.CAPACITY);
    this.load = load ?? this.load;
    if (!this.load) return;
    const { cores, share, peakTasks } = this.load;
    const inOrder = this.pending.splice(0).sort((left, right) => (left.submitNs < right.submitNs ? -1 : 1));
    const crowding = (threads: number): number => Math.max(1, (Math.min(threads, peakTasks) * share) / cores);
    for (const pool of this.pools)
      pool.replay(inOrder, (1 - share + (share * crowding(pool.size)) / crowding(this.size)) / busyShare);
  }

  /** The first estimate is for the real size, and is measured. */
  conclude(cause: Finding['cause']): Pick<Finding, 'estimates' | 'limitedByCores'> {
    const { load } = this;
    if (!load) return {};
    const estimates = this.pools.map(({ size, waits, latencies }) => ({
      size,
      waitP99Ns: waits.percentile(0.99),
      latencyP99Ns: latencies.percentile(0.99),
    }));
    const limitedByCores = load.share >= 0.5 && load.share * this.size >= 0.85 * load.cores;
    return {
      ...(estimates[0].waitP99Ns > 0 && { estimates }),
      ...(cause === 'pool-saturation' && { limitedByCores }),
    };
  }
}
