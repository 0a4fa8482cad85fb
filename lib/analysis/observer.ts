// The one model of a trace. Events, the report, the exports, the page and the metrics are all
// observers of it.
//
// One loop's phases arrive in order and tile its time. Everything else arrives when it is known:
// tasks at their callbacks, samples up to a second late, and stalls once their evidence is in.
import type { Frame, GcEvent, LostEvent, MarkEvent, MicrotasksEvent, StallEvent } from '../events';
import type { LoopInfo, StreamInfo, TaskName, TaskRecord } from '../format/streams';

export type { LoopInfo, StreamInfo, TaskName, TaskRecord };

/** Innermost first, with source maps applied. */
export type Stack = readonly Frame[];

export interface LoopObserver {
  /** `phase` indexes PHASES. The wait is the first `waitNs` of it. LoopInfo has its iteration and the pool's depth. */
  phase?(phase: number, startNs: number, durationNs: number, waitNs: number): void;
  /** One busy stretch. Those that load the program are left out. */
  delay?(startNs: number, durationNs: number): void;
  /** A stretch that loaded the program, whether or not it was long enough to be a stall. */
  startup?(startNs: number, durationNs: number): void;
  stall?(stall: StallEvent): void;
  gc?(pause: GcEvent): void;
  microtasks?(drain: MicrotasksEvent): void;
  mark?(mark: MarkEvent): void;
  /** A sample of the profiler's, which stands for `intervalNs` of running. */
  sample?(timeNs: number, intervalNs: number, stack: Stack): void;
  /** What was keeping the loop alive, by libuv's names for handles. */
  handles?(timeNs: number, counts: Record<string, number>): void;
  lost?(lost: LostEvent): void;
  end?(): void;
}

/** A task that has not finished. If it is still queued, `poolThread` is -1 and `startNs` is now. */
export type OutstandingTask = Readonly<TaskRecord> & { readonly site: number; readonly stack: Stack | undefined };

/** Taken at least every 100 ms while the pool is in use. */
export interface PoolState {
  timeNs: number;
  /** Undefined if it is unknown, or the pool has not started. */
  size: number | undefined;
  queued: number;
  running: number;
  /** Since the state before. */
  peakQueued: number;
  cores: number | undefined;
  /** How long its threads have run or wanted to, in all. Measured only while tasks queue. */
  demandNs: number | undefined;
  /** The running tasks, and the first of each queue. */
  outstanding: OutstandingTask[];
}

export interface PoolObserver {
  /** `stack` is where it was submitted, for the few that are sampled. */
  task?(task: TaskRecord, stack: Stack | undefined): void;
  state?(state: PoolState): void;
  lost?(lost: LostEvent): void;
  end?(): void;
}

/** Called as each stream begins. A stream for which it returns nothing is passed over. */
export interface Observer {
  loop?(info: LoopInfo): LoopObserver | undefined;
  pool?(info: StreamInfo): PoolObserver | undefined;
}

type Method = (first?: unknown, second?: unknown, third?: unknown, fourth?: unknown) => void;

function both<Part extends object>(
  first: Part | undefined,
  second: Part | undefined,
  names: Array<keyof Part>,
): Part | undefined {
  if (!first || !second) return first ?? second;
  const methods = names.map((name) => {
    const [left, right] = [first, second].map((part) => (part[name] as Method | undefined)?.bind(part));
    if (!left || !right) return [name, left ?? right];
    const callBoth: Method = (a, b, c, d) => {
      left(a, b, c, d);
      right(a, b, c, d);
    };
    return [name, callBoth];
  });
  return Object.fromEntries(methods);
}

/** Feeds two observers from one pass. */
export function tee(first: Observer, second: Observer): Observer {
  return {
    loop: (info) =>
      both(first.loop?.(info), second.loop?.(info), [
        'phase',
        'delay',
        'startup',
        'stall',
        'gc',
        'microtasks',
        'mark',
        'sample',
        'handles',
        'lost',
        'end',
      ]),
    pool: (info) => both(first.pool?.(info), second.pool?.(info), ['task', 'state', 'lost', 'end']),
  };
}
