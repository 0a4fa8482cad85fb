// The observer behind `top`. It sums up what has arrived since the last frame, in bounded memory.
import { heaviest } from '../../analysis/culprit';
import { Histogram, type Percentiles } from '../../analysis/histogram';
import type {
  LoopInfo,
  LoopObserver,
  Observer,
  PoolObserver,
  PoolState,
  StreamInfo,
  TaskRecord,
} from '../../analysis/observer';
import { type GcEvent, type LostEvent, PHASES, type Phase, type StallEvent } from '../../events';
import { Flag } from '../../format/records';

export interface LoopFigures {
  /** These are shares of the time, from 0 to 1. */
  utilization: number;
  phases: Record<Phase, number>;
  gc: number | undefined;
  delay: Percentiles;
}

export interface LoopView {
  pid: number;
  threadId: number;
  /** Undefined until some of its time has been seen. */
  figures: LoopFigures | undefined;
  /** The stall that it is in now. */
  stuck: StallEvent | undefined;
}

export interface PoolView {
  pid: number;
  size: number | undefined;
  running: number;
  queued: number;
  peakQueued: number;
  finished: number;
  /** Of the tasks that finished and the oldest that still wait. Undefined if there were none. */
  wait: Percentiles | undefined;
  /** The commonest of the tasks that hold its threads now. */
  mostlyRunning: string | undefined;
}

export type StallView = StallEvent & { pid: number; threadId: number };

export interface Snapshot {
  loops: LoopView[];
  pools: PoolView[];
  /** The latest that have ended, newest first. */
  stalls: StallView[];
  /** Since the start. */
  stallCount: number;
  lostEvents: number;
}

const MOST_STALLS = 100;

type History = Pick<Snapshot, 'stalls' | 'stallCount' | 'lostEvents'>;

/** A phase or a delay is reported when it ends, so one that is still open is counted up to now, and not again. */
class LoopWindow implements LoopObserver {
  private busyByPhase = PHASES.map(() => 0);
  private waitNs = 0;
  private gcNs = 0;
  private delays = new Histogram();
  private phasesCountedToNs = -Infinity;
  /** How much has been counted of each stall that was seen going on, by its start. */
  private readonly countedOfStall = new Map<number, number>();
  private ongoing: StallEvent | undefined;
  private figures: LoopFigures | undefined;

  constructor(
    readonly info: LoopInfo,
    private readonly history: History,
  ) {}

  phase(phase: number, startNs: number, durationNs: number, waitNs: number): void {
    const countedNs = Math.min(durationNs, Math.max(0, this.phasesCountedToNs - startNs));
    this.waitNs += Math.max(0, waitNs - countedNs);
    this.busyByPhase[phase] += durationNs - Math.max(waitNs, countedNs);
  }

  delay(startNs: number, durationNs: number): void {
    const countedNs = this.countedOfStall.get(startNs) ?? 0;
    if (countedNs > 0) this.countedOfStall.delete(startNs);
    this.delays.add(durationNs, Math.max(0, durationNs - countedNs));
  }

  stall(stall: StallEvent): void {
    if (stall.ongoing) {
      this.ongoing = stall;
      return;
    }
    const { history, info } = this;
    history.stallCount++;
    history.stalls.unshift({ ...stall, pid: info.pid, threadId: info.threadId });
    history.stalls.splice(MOST_STALLS);
  }

  gc({ durationNs }: GcEvent): void {
    this.gcNs += durationNs;
  }

  lost({ count }: LostEvent): void {
    this.history.lostEvents += count;
  }

  /** Begins the next window. If nothing has arrived, as from a sleeping loop between reports, the figures stand. */
  take(): LoopView {
    const { pid, threadId, open, endNs, flags } = this.info;
    this.phase(open.phase, open.startNs, endNs - open.startNs, open.waitNs);
    this.phasesCountedToNs = endNs;
    const stuck = this.ongoing && this.ongoing.startNs + this.ongoing.durationNs >= endNs ? this.ongoing : undefined;
    if (stuck) {
      this.delay(stuck.startNs, stuck.durationNs);
      this.countedOfStall.set(stuck.startNs, stuck.durationNs);
    }
    const busyNs = this.busyByPhase.reduce((sum, ns) => sum + ns);
    const totalNs = busyNs + this.waitNs;
    if (totalNs > 0) {
      const shares = PHASES.map((name, index) => [name, this.busyByPhase[index] / totalNs]);
      this.figures = {
        utilization: busyNs / totalNs,
        phases: Object.fromEntries(shares),
        gc: flags & Flag.probes ? Math.min(1, this.gcNs / totalNs) : undefined,
        delay: this.delays.percentiles(this.waitNs),
      };
      this.busyByPhase.fill(0);
      this.waitNs = this.gcNs = 0;
      this.delays = new Histogram();
    }
    return { pid, threadId, figures: this.figures, stuck };
  }
}

class PoolWindow implements PoolObserver {
  private waits = new Histogram();
  private finished = 0;
  private peakQueued = 0;
  private last: PoolState | undefined;

  constructor(
    readonly info: StreamInfo,
    private readonly history: History,
  ) {}

  task({ waitNs }: TaskRecord): void {
    this.finished++;
    if (waitNs >= 0) this.waits.add(waitNs);
  }

  state(state: PoolState): void {
    this.last = state;
    this.peakQueued = Math.max(this.peakQueued, state.peakQueued);
  }

  lost({ count }: LostEvent): void {
    this.history.lostEvents += count;
  }

  take(): PoolView | undefined {
    if (!this.last) return undefined;
    const { size, running, queued, outstanding } = this.last;
    const { waits, finished } = this;
    const holders = new Map<string, number>();
    for (const { poolThread, waitNs, name } of outstanding) {
      if (poolThread >= 0) holders.set(name.name, (holders.get(name.name) ?? 0) + 1);
      else if (waitNs >= 0) waits.add(waitNs);
    }
    const mostlyRunning = heaviest(holders, ([, count]) => count)?.[0];
    const wait = waits.count > 0 ? waits.percentiles() : undefined;
    const peakQueued = Math.max(this.peakQueued, queued);
    this.waits = new Histogram();
    this.finished = this.peakQueued = 0;
    return { pid: this.info.pid, size, running, queued, peakQueued, finished, wait, mostlyRunning };
  }
}

export class LiveModel implements Observer {
  private loops: LoopWindow[] = [];
  private pools: PoolWindow[] = [];
  private readonly history: History = { stalls: [], stallCount: 0, lostEvents: 0 };

  loop(info: LoopInfo): LoopObserver {
    return this.loops[this.loops.push(new LoopWindow(info, this.history)) - 1];
  }

  pool(info: StreamInfo): PoolObserver {
    return this.pools[this.pools.push(new PoolWindow(info, this.history)) - 1];
  }

  /** The figures since the last call. A killed process never ends its streams, hence `livingPids`. */
  take(livingPids: ReadonlySet<number>): Snapshot {
    const isOpen = ({ info }: { info: StreamInfo }): boolean => !info.ended && livingPids.has(info.pid);
    this.loops = this.loops.filter(isOpen);
    this.pools = this.pools.filter(isOpen);
    return {
      ...this.history,
      stalls: [...this.history.stalls],
      loops: this.loops
        .map((loop) => loop.take())
        .sort((left, right) => left.pid - right.pid || left.threadId - right.threadId),
      pools: this.pools.flatMap((pool) => pool.take() ?? []).sort((left, right) => left.pid - right.pid),
    };
  }
}
