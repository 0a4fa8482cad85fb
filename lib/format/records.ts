// The numbers in a trace file. docs/file-format.md explains them; native/note.h writes them.

export const FORMAT_VERSION = 1;

export const Flag = {
  landmarks: 1 << 0,
  probes: 1 << 1,
  profile: 1 << 2,
  pool: 1 << 3,
  portable: 1 << 4,
  beganLoading: 1 << 5,
  allPhases: 1 << 6,
  everyDrain: 1 << 7,
} as const;

/** An index into PHASES, but for `pendingAfterPoll`, which only the decoder sees. */
export const PhaseId = {
  script: 0,
  unknown: 1,
  timers: 2,
  pending: 3,
  idle: 4,
  prepare: 5,
  poll: 6,
  check: 7,
  close: 8,
  pendingAfterPoll: 9,
} as const;

export const Tag = {
  boundary: 0,
  gap: 1,
  string: 2,
  frame: 3,
  mark: 4,
  sourceMap: 5,
  gc: 6,
  drain: 7,
  sample: 8,
  probe: 9,
  usage: 10,
  overslept: 11,
  overhead: 12,
  settled: 13,
  handles: 14,
  dropped: 15,
  site: 16,
  poolState: 17,
  outstanding: 18,
} as const;

export const TaskFlag = { cancelled: 1, queuedBeforeTracing: 2, startedBeforeTracing: 4 } as const;

/** A frame as V8 gave it, linked to its caller. */
export interface RawStack {
  readonly function: string;
  readonly file: string;
  readonly line: number;
  readonly column: number;
  readonly caller: RawStack | undefined;
  readonly depth: number;
}

/** Any record that is not a phase or a task. The meaning of `values` depends on the tag. */
export interface Note {
  readonly tag: number;
  readonly timeNs: number;
  readonly text: string;
  readonly stack: RawStack | undefined;
  readonly values: readonly number[];
}
