// Replays recorded tasks, arriving when they did, on pools of other sizes.
import { Histogram } from '../analysis/histogram';
import { dnsThreads } from './pool-spells';
import type { TaskSpan } from './task-window';
import type { PoolEstimate } from './types';

const MAX_POOL_SIZE = 1024;

/** How the pool's threads compete for cores. */
export interface CpuLoad {
  cores: number;
  /** The share of a task's run in which it wants a core. */
  share: number;
}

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

  constructor(readonly size: number) {}

  replay(tasks: readonly TaskSpan[], slowdown: number): void {
    const threads = new Threads(this.size);
    const lookupThreads = new Threads(dnsThreads(this.size));
    for (const { name, submitNs, startNs, endNs } of tasks) {
      // Lookups wait in a queue of their own, and hold up nothing else while they do.
      const own = name.kind === 'dns' ? lookupThreads : threads;
      const fromNs = Math.max(submitNs, own.firstFreeNs);
      const toNs = fromNs + (endNs - startNs) * slowdown;
      own.occupyFirstUntil(toNs);
      this.waits.add(Math.round(fromNs - submitNs));
      this.latencies.add(Math.round(toNs - submitNs));
    }
  }
}

export class PoolReplay {
  private readonly pools: ImaginedPool[];

  constructor(private readonly size: number) {
    this.pools = [...new Set([1, 2, 4, 8].map((factor) => Math.min(MAX_POOL_SIZE, size * factor)))].map(
      (each) => new ImaginedPool(each),
    );
  }

  /** `peakTasks` is the most that were ever outstanding: no pool has more than that to run at once. */
  add(tasks: readonly TaskSpan[], { cores, share }: CpuLoad, peakTasks: number): void {
    const inOrder = tasks.toSorted((left, right) => left.submitNs - right.submitNs);
    const crowding = (threads: number): number => Math.max(1, (Math.min(threads, peakTasks) * share) / cores);
    for (const pool of this.pools)
      pool.replay(inOrder, 1 - share + (share * crowding(pool.size)) / crowding(this.size));
  }

  /** The real size comes first. */
  estimates(): PoolEstimate[] {
    return this.pools.map(({ size, waits, latencies }) => ({
      size,
      waitP99Ns: waits.percentile(0.99),
      latencyP99Ns: latencies.percentile(0.99),
    }));
  }
}
