// What the command hands to the page, as gzipped JSON. Long lists are columns of whole numbers, and
// each time in them is the step from the one before, which compresses well.
import type { Range } from '../analysis/context';
import { PHASES, type Phase, type StallEvent } from '../events';
import type { Story } from '../explain/story-types';
import type { Finding, LoopSummary } from '../report/types';

/** What a loop's time is spent on. A poll's sleep is apart from its callbacks. */
export const USES = [...PHASES, 'waiting', 'lost'] as const;
export type Use = (typeof USES)[number];
export const WAITING = USES.indexOf('waiting');
export const LOST = USES.indexOf('lost');

/**
 * Rows that tile one loop's time. A row with a count of 0 is one real phase, or its wait. The others
 * come in blocks, each standing for many short phases: a row is then the total of one use, and its
 * count is -1, but for the first row's, which is how many phases the block has.
 */
export interface PhaseColumns {
  startNs: number;
  /** Indexes of USES. */
  uses: number[];
  lengthsNs: number[];
  counts: number[];
  iterationSteps: number[];
}

/** One lane's spans, in order. A span with a count above 1 stands for that many, and is idle between them. */
export interface SpanColumns {
  startStepsNs: number[];
  lengthsNs: number[];
  idleNs: number[];
  counts: number[];
  /** Indexes of the page's labels. */
  labels: number[];
  /** Only for tasks; -1 if unknown. */
  waitsNs?: number[];
  callbackDelaysNs?: number[];
}

/** Each value holds until the next. */
export interface SeriesColumns {
  timeStepsNs: number[];
  values: number[];
}

export interface SampleColumns {
  timeStepsNs: number[];
  weightsNs: number[];
  /** Indexes into the call tree. */
  nodes: number[];
}

/** A parent comes before its children. The roots, whose parent is -1, are the phases, in the order of PHASES. */
export interface CallTree {
  parents: number[];
  labels: number[];
}

export type Tone = Phase | 'user' | 'dependency' | 'runtime' | 'task' | 'gc' | 'drain' | 'stall';

export interface Label {
  name: string;
  /** With its file and line, if it has them. */
  title: string;
  tone: Tone;
}

export type StallData = Omit<StallEvent, 'type' | 'id' | 'culprit' | 'stack'> & { culprit?: number };

export interface LoopData {
  name: string;
  /** Equal for the loops and the pool of one process, even where pids collide. */
  process: number;
  summary: LoopSummary;
  /** Whether stacks were sampled. */
  isProfiled: boolean;
  phases: PhaseColumns;
  delay: SeriesColumns;
  stalls: StallData[];
  marks: Array<{ name: string; startNs: number }>;
  /** One lane for each depth, outermost first. */
  stacks: SpanColumns[];
  gc: SpanColumns;
  drains: SpanColumns;
  samples: SampleColumns;
}

export interface PoolData {
  pid: number;
  process: number;
  size?: number;
  queued: SeriesColumns;
  threads: Array<{ name: string; tasks: SpanColumns }>;
}

export type FindingData = Pick<
  Finding,
  'cause' | 'phase' | 'count' | 'totalNs' | 'maxNs' | 'advice' | 'worst' | 'ongoing'
> & {
  culprit?: Label;
};

export interface PageData {
  file: string;
  range: Range;
  /** When the range begins, in ISO 8601. */
  time: string;
  /** What is missing from the trace. */
  caveats: string[];
  /** What the page has merged or left out. */
  omissions: string[];
  findings: FindingData[];
  labels: Label[];
  callTree: CallTree;
  loops: LoopData[];
  pools: PoolData[];
  story?: Story;
}
