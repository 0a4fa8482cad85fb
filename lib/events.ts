// What tracers and opened traces emit. Every `…Ns` is a whole number of nanoseconds. `startNs` is a
// point in time, counted from `originNs`; every other one is a duration.

/** In the order of their numbers in a trace file. */
export const PHASES = ['script', 'unknown', 'timers', 'pending', 'idle', 'prepare', 'poll', 'check', 'close'] as const;
export type Phase = (typeof PHASES)[number];

export const STALL_CAUSES = [
  'long-callback',
  'many-callbacks',
  'promise-starvation',
  'nexttick-starvation',
  'sync-io',
  'gc',
  'descheduled',
  'unknown',
] as const;
export type StallCause = (typeof STALL_CAUSES)[number];

export const TASK_KINDS = ['fs', 'dns', 'crypto', 'zlib', 'addon', 'other'] as const;
export type TaskKind = (typeof TASK_KINDS)[number];

export const GC_KINDS = ['minor', 'major', 'incremental', 'weakCallbacks'] as const;
export type GcKind = (typeof GC_KINDS)[number];

export interface Frame {
  function: string;
  /** Empty for a native function. */
  file: string;
  /** From 1; 0 for a native function. */
  line: number;
}

export interface PhaseEvent {
  type: 'phase';
  phase: Phase;
  iteration: number;
  startNs: number;
  durationNs: number;
  /** Time asleep, at the start of the phase; 0 outside poll. */
  waitNs: number;
  /** The pool's depth as the phase began; undefined where the pool cannot be traced. */
  poolQueued: number | undefined;
  poolRunning: number | undefined;
}

export interface TaskEvent {
  type: 'task';
  kind: TaskKind;
  name: string;
  /** From 0; absent if the task was cancelled, or had finished before tracing began. */
  poolThread?: number;
  /** The thread that submitted it; absent if that thread was not traced. */
  threadId?: number;
  /** Time in the queue; absent if it was queued before tracing began. */
  waitNs?: number;
  startNs: number;
  durationNs: number;
  /** From the end of its run to its callback; absent if `unfinished`. */
  callbackDelayNs?: number;
  cancelled: boolean;
  /** It began before tracing did, so only the end of its run is measured. */
  partial?: true;
  /** It was still running when the trace ended. */
  unfinished?: true;
}

export interface StallEvent {
  type: 'stall';
  id: number;
  phase: Phase;
  startNs: number;
  durationNs: number;
  /** These four add up to the duration. Each is absent where it cannot be measured. */
  cpuNs?: number;
  gcNs?: number;
  blockedNs?: number;
  descheduledNs?: number;
  cause: StallCause;
  culprit?: Frame;
  /** Innermost first; empty if no trustworthy sample was taken. */
  stack: Frame[];
  /** About how many callbacks, or promise jobs, ran: for `many-callbacks` and `promise-starvation`. */
  callbacks?: number;
  /** For `long-callback`: much of it was a single native call, such as JSON.parse. */
  inNativeCall?: true;
  /** It was the loading of the program, and is no finding. */
  startup: boolean;
  /** It had not ended yet. A later event with the same `id` replaces this one. */
  ongoing: boolean;
}

export interface GcEvent {
  type: 'gc';
  kind: GcKind;
  startNs: number;
  durationNs: number;
}

export interface MicrotasksEvent {
  type: 'microtasks';
  queue: 'nextTick' | 'promise';
  startNs: number;
  durationNs: number;
  /** It was under way when a stall was noticed, so it began before `startNs`. */
  partial?: true;
}

export interface MarkEvent {
  type: 'mark';
  name: string;
  startNs: number;
}

export interface LostEvent {
  type: 'lost';
  count: number;
  startNs: number;
  durationNs: number;
}

export type TraceEvent = PhaseEvent | TaskEvent | StallEvent | GcEvent | MicrotasksEvent | MarkEvent | LostEvent;

/** An event from a file. `threadId` is absent only for the pool's events that no traced thread owns. */
export type RecordedEvent = TraceEvent & { pid: number; threadId?: number };
