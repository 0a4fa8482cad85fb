// Tracing for metrics: chunks gather natively, and are decoded when someone asks or many have gathered.
import { isMainThread } from 'node:worker_threads';
import type { LoopInfo, LoopObserver, Observer, PoolObserver, PoolState, TaskRecord } from '../analysis/observer';
import type { NativePool } from '../capture/binding';
import { type Expectation, TRACE_OPTIONS } from '../capture/options';
import { feed } from '../capture/receivers';
import { Session } from '../capture/session';
import type { GcEvent, LostEvent, StallEvent } from '../events';
import { Flag } from '../format/records';

export interface FeedOptions {
  /** The shortest delay that counts as a stall. Default 50. */
  stallThresholdMs?: number;
  /** Report the thread pool, which all threads share. Default: only on the main thread, so that sums are right. */
  pool?: boolean;
  /** Use the back end that other platforms get, which has fewer boundaries and no pool. */
  portable?: boolean;
}

export const FEED_OPTIONS: Record<keyof FeedOptions, Expectation> = {
  stallThresholdMs: TRACE_OPTIONS.stallThresholdMs,
  pool: 'boolean',
  portable: 'boolean',
};

export interface Collection {
  /** Ends the tracing. It never keeps the process alive, so there is no need to call this before an exit. */
  stop(): void;
}

/** Start-up reaches only `busy`. */
export interface Sink {
  /** A phase, less its wait. */
  busy?(phase: number, durationNs: number): void;
  idle?(durationNs: number): void;
  delay(startNs: number, durationNs: number): void;
  stall(stall: StallEvent): void;
  gc?(pause: GcEvent): void;
  task(task: TaskRecord): void;
  /** A task that has begun, and will come through `task` too. */
  running?(task: TaskRecord): void;
  lost?(lost: LostEvent): void;
}

export class Feed implements Observer, LoopObserver, PoolObserver {
  readonly hasPool: boolean;
  /** Whether GC pauses can be seen. */
  readonly hasProbes: boolean;
  /** These two are as of the last `catchUp()`. */
  poolNow: NativePool | undefined;
  /** How long the task at the head of a queue has waited so far. */
  oldestWaitNs = 0;
  private readonly session: Session;
  private info: LoopInfo | undefined;
  /** The part of the open phase's wait that the sink has had already. */
  private advancedNs = 0;

  constructor(
    private readonly sink: Sink,
    { stallThresholdMs, portable, pool = isMainThread }: FeedOptions,
  ) {
    this.session = new Session({ stallThresholdMs, portable });
    const { flags } = this.session.native;
    this.hasPool = pool && (flags & Flag.pool) !== 0;
    this.hasProbes = (flags & Flag.probes) !== 0;
    this.session.add({ isEager: false, receive: feed(this.session, this) });
  }

  /** On the clock of the sink's `startNs`. */
  nowNs(): number {
    return Number(process.hrtime.bigint() - this.session.native.originNs);
  }

  /** Brings the sink up to the present. */
  catchUp(): void {
    this.session.flush();
    this.poolNow = this.session.native.pool();
    // A scrape is served in the very poll that slept until it came, and that phase has not been reported.
    const open = this.info?.open;
    if (!open || this.info?.ended || open.waitNs <= this.advancedNs) return;
    this.sink.idle?.(open.waitNs - this.advancedNs);
    this.advancedNs = open.waitNs;
  }

  stop(): void {
    void this.session.stop();
  }

  loop(info: LoopInfo): LoopObserver {
    this.info = info;
    return this;
  }

  pool(): PoolObserver | undefined {
    return this.hasPool ? this : undefined;
  }

  phase(phase: number, _startNs: number, durationNs: number, waitNs: number): void {
    const { sink, advancedNs } = this;
    sink.busy?.(phase, durationNs - waitNs);
    if (waitNs > advancedNs) sink.idle?.(waitNs - advancedNs);
    this.advancedNs = 0;
  }

  delay(startNs: number, durationNs: number): void {
    this.sink.delay(startNs, durationNs);
  }

  stall(stall: StallEvent): void {
    if (!stall.startup) this.sink.stall(stall);
  }

  gc(pause: GcEvent): void {
    this.sink.gc?.(pause);
  }

  task(task: TaskRecord): void {
    this.sink.task(task);
  }

  state({ outstanding }: PoolState): void {
    for (const task of outstanding) {
      if (task.poolThread >= 0) this.sink.running?.(task);
    }
    this.oldestWaitNs = Math.max(0, ...outstanding.filter((task) => task.poolThread < 0).map((task) => task.waitNs));
  }

  lost(lost: LostEvent): void {
    this.sink.lost?.(lost);
  }
}
