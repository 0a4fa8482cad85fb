// What the decoder knows of each stream, and the sinks to which it reports.
import type { TaskKind } from '../events';
import type { Ending } from './chunk';
import type { Note } from './records';

export interface StreamInfo {
  readonly pid: number;
  /** Equal for the streams of one process, even where pids collide. */
  readonly process: bigint;
  readonly stallThresholdNs: number;
  /** Bits of `Flag`. */
  readonly flags: number;
  readonly startNs: number;
  /** How far it has been decoded. */
  endNs: number;
  /** Undefined while more may follow. */
  ended: Ending | undefined;
}

export interface LoopInfo extends StreamInfo {
  readonly threadId: number;
  /** Whether decoding began with the stream's first chunk. */
  readonly fromItsStart: boolean;
  /** These three describe the phase that is being reported. The depth is -1 where it is unknown. */
  iteration: number;
  poolQueued: number;
  poolRunning: number;
  /** The phase that had not ended at `endNs`. */
  open: { phase: number; startNs: number; waitNs: number };
}

/** Stands for the next phase where there is none: the trace was cut, or has a gap. */
export const CUT_SHORT = -1;
export const GAP = -2;

export interface StreamSink {
  note(note: Note): void;
  lost(count: number, startNs: number, durationNs: number): void;
  chunkEnd(): void;
  /** There is nothing more to read for now. */
  pause(): void;
  end(): void;
}

export interface LoopSink extends StreamSink {
  phase(phase: number, startNs: number, durationNs: number, waitNs: number, next: number): void;
}

/** There is one object for each name, so they can be compared and used as keys. */
export interface TaskName {
  readonly kind: TaskKind;
  readonly name: string;
}

/** The decoder reuses this object: copy what you keep. A number that is unknown is -1. */
export interface TaskRecord {
  name: TaskName;
  poolThread: number;
  threadId: number;
  waitNs: number;
  startNs: number;
  durationNs: number;
  /** -1 if the task was still running when the trace ended. */
  callbackDelayNs: number;
  /** Bits of `TaskFlag`. */
  flags: number;
  /** The number of its sampled submit stack, or 0. */
  site: number;
}

export interface PoolSink extends StreamSink {
  task(task: TaskRecord): void;
}

export interface Sinks {
  loop(info: LoopInfo): LoopSink;
  pool(info: StreamInfo): PoolSink;
}
