import { overlapNs, type Range } from '../../analysis/context';
import { Histogram } from '../../analysis/histogram';
import type { LoopInfo, LoopObserver, Observer, PoolObserver, StreamInfo } from '../../analysis/observer';
import { PoolSurvey } from './pool-survey';

/** A first read of the trace: how many slices it would make, and what drawing the pools must know beforehand. */
export class Survey implements Observer {
  /** Of phases, GC pauses and drains, weighted by the slices that keeping each one costs among merged ones. */
  readonly busyTimes = new Histogram();
  busyWeight = 0;
  waits = 0;
  /** The frames that samples open, at most. */
  frames = 0;
  /** Stalls and marks. */
  notes = 0;
  /** The sum of the loops' lifetimes. */
  loopNs = 0;
  readonly runTimes = new Histogram();
  /** In the order in which a read meets them. */
  readonly pools: PoolSurvey[] = [];

  constructor(
    private readonly range: Range,
    private readonly wantsPools: boolean,
  ) {}

  lifetimeOf({ startNs, endNs }: Pick<StreamInfo, 'startNs' | 'endNs'>): number {
    return overlapNs(startNs, endNs, this.range.fromNs, this.range.toNs);
  }

  /** For how long tasks are missing, over all pools. */
  blindNs(): number {
    const lengths = this.pools.flatMap(({ info, blind }) =>
      blind.map(({ fromNs, toNs }) => this.lifetimeOf({ startNs: fromNs, endNs: Math.min(toNs, info.endNs) })),
    );
    return lengths.reduce((sum, lengthNs) => sum + lengthNs, 0);
  }

  loop(info: LoopInfo): LoopObserver {
    const addBusy = (busyNs: number, weight: number): void => {
      this.busyTimes.add(busyNs, weight);
      this.busyWeight += weight;
    };
    return {
      phase: (_phase, _startNs, durationNs, waitNs) => {
        if (waitNs > 0) this.waits++;
        addBusy(durationNs - waitNs, waitNs > 0 ? 3 : 2);
      },
      gc: ({ durationNs }) => addBusy(durationNs, 1),
      microtasks: ({ durationNs }) => addBusy(durationNs, 1),
      sample: (_timeNs, _intervalNs, stack) => {
        this.frames += stack.length;
      },
      stall: () => this.notes++,
      mark: () => this.notes++,
      end: () => {
        this.loopNs += this.lifetimeOf(info);
      },
    };
  }

  pool(info: StreamInfo): PoolObserver | undefined {
    if (!this.wantsPools) return undefined;
    const pool = new PoolSurvey(info, this.range, this.runTimes);
    this.pools.push(pool);
    return pool;
  }
}
