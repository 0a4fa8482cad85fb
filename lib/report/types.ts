// The shape of `loopscope report --json` and of `tracer.stats()`. A figure that is unknown is absent.
import type { Percentiles } from '../analysis/histogram';
import type { Frame, Phase, StallCause, TaskKind } from '../events';
import type { Ending } from '../format/chunk';

export type { Percentiles };
export type FindingCause = StallCause | 'pool-saturation' | 'dns-limit';

export interface Moment {
  startNs: number;
  /** ISO 8601. */
  time: string;
}

export interface TaskShare {
  name: string;
  count: number;
  /** For holders, the thread time that they took; for the others, their time in the queue. */
  totalNs: number;
}

/** The recorded tasks, replayed on a pool of another size. An estimate. */
export interface PoolEstimate {
  size: number;
  waitP99Ns: number;
  /** The wait and the run together. */
  latencyP99Ns: number;
}

export interface Finding {
  cause: FindingCause;
  /** Absent for the pool's findings. */
  phase?: Phase;
  culprit?: Frame;
  /** Stalls, or spells in which tasks were kept waiting. */
  count: number;
  totalNs: number;
  /** The longest stall, or the longest wait. */
  maxNs: number;
  advice: string;
  first: Moment;
  worst: Moment & { durationNs: number; pid: number; threadId?: number };
  last: Moment;
  /** Of the worst one, innermost first. */
  stack: Frame[];
  /** The trace ended inside one: the loop may have hung. */
  ongoing: boolean;
  /** All of its stalls together. */
  split?: { cpuNs: number; gcNs?: number; blockedNs: number; descheduledNs: number };
  /** About how many callbacks or promise jobs ran in the worst one. */
  callbacks?: number;
  /** Much of the worst one was a single native call. */
  inNativeCall?: true;
  holders?: TaskShare[];
  waiters?: TaskShare[];
  estimates?: PoolEstimate[];
  /** The threads were computing on every core, so more of them would not help. */
  limitedByCores?: boolean;
}

export interface PhaseSummary extends Percentiles {
  count: number;
  /** Busy time: the wait is left out. */
  totalNs: number;
}

export interface LoopSummary {
  pid: number;
  threadId: number;
  startNs: number;
  durationNs: number;
  iterations: number;
  /** The busy share of its time after start-up, from 0 to 1. */
  utilization: number;
  waitNs: number;
  /** Absent while it is still being traced. `budget` means that the file reached its size limit. */
  ended?: Ending;
  /** False for the portable back end, which merges some phases and whose wait is approximate. */
  exact: boolean;
  stallThresholdNs: number;
  /** Weighted by time, with sleep as zero. */
  delay: Percentiles;
  stalls: number;
  phases: Partial<Record<Phase, PhaseSummary>>;
  gc?: { count: number; totalNs: number; maxNs: number };
  /** What was keeping it alive when it was last looked at, by libuv's names. */
  handles?: Record<string, number>;
}

export interface TaskSummary {
  kind: TaskKind;
  count: number;
  cancelled: number;
  wait?: Percentiles;
  run?: Percentiles;
  callbackDelay?: Percentiles;
}

export interface PoolSummary {
  pid: number;
  size?: number;
  peakQueued: number;
  /** Of all its tasks, including how long those that were still queued at the end had waited. */
  wait?: Percentiles;
  tasks: Record<string, TaskSummary>;
}

export interface StartupSummary {
  pid: number;
  threadId: number;
  durationNs: number;
  /** Of its longest stall. */
  culprit?: Frame;
}

export interface Report {
  /** True if a chunk had to be skipped. */
  damaged: boolean;
  lostEvents: number;
  /** When it begins. */
  start: Moment;
  durationNs: number;
  /** Worst first. */
  findings: Finding[];
  startup: StartupSummary[];
  loops: LoopSummary[];
  pools: PoolSummary[];
}
