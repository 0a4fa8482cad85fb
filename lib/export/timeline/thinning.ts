// Decides how much of a trace to merge so that its viewer can bear it, and says what was done.
import type { Histogram } from '../../analysis/histogram';
import { formatCount, formatDuration, plural } from '../../units';
import type { Survey } from './survey';

export interface Thinning {
  /** Outside stalls, phases that worked no longer than this are merged, and such pauses and drains left out. */
  readonly quietPhaseNs: number;
  /** Outside stalls, one sample in this many is drawn. */
  readonly sampleStride: number;
  /** Tasks that ran no longer than this are merged. */
  readonly shortTaskNs: number;
  /** The longest that a merged slice may be. */
  readonly loopSpanNs: number;
  readonly poolSpanNs: number;
  /** A counter keeps its peak and its last value of each such span. */
  readonly counterSpanNs: number;
  /** The same, where tasks are missing and the depth comes from snapshots. */
  readonly snapshotSpanNs: number;
}

/** How many were merged or left out. */
export interface Tally {
  phases: number;
  tasks: number;
  samples: number;
  pausesAndDrains: number;
  /** Those that would have been left out, but for being in a stall. */
  keptForStalls: number;
}

const NOTHING = -1;
/** A task moves each of two counters up and down. */
const READINGS_PER_TASK = 4;

/** The shortest duration above which the histogram has no more than `allowed` of its `weight`. */
function cutOff(histogram: Histogram, weight: number, allowed: number): number {
  // A percentile is the middle of a bucket, and all of that bucket must fall below.
  return Math.ceil(histogram.percentile(Math.max(0, 1 - allowed / weight)) * 1.01);
}

type LoopThinning = Pick<Thinning, 'quietPhaseNs' | 'sampleStride' | 'loopSpanNs'>;
type PoolThinning = Pick<Thinning, 'shortTaskNs' | 'poolSpanNs' | 'counterSpanNs'>;

/** Half of the budget is for the longest phases, a quarter for frames, and the rest for merged slices and stalls. */
function thinLoops(survey: Survey, budget: number): LoopThinning {
  const sampleStride = Math.max(1, Math.ceil(survey.frames / (budget / 4)));
  const fits = survey.busyTimes.count + survey.waits <= budget / 2;
  return {
    sampleStride,
    quietPhaseNs: fits ? 0 : cutOff(survey.busyTimes, survey.busyWeight, budget / 2),
    loopSpanNs: fits ? 0 : survey.loopNs / (budget / 16),
  };
}

/** Half of the budget is for the longest tasks, and a quarter each for merged slices and counters. */
function thinPools(survey: Survey, budget: number, slicesPerTask: number): PoolThinning {
  const { runTimes, pools } = survey;
  const poolNs = pools.reduce((sum, { info }) => sum + survey.lifetimeOf(info), 0);
  const threadNs = pools.reduce((sum, { info, threads }) => sum + survey.lifetimeOf(info) * threads, 0);
  const fits = runTimes.count * slicesPerTask <= (budget * 3) / 4;
  return {
    shortTaskNs: fits ? NOTHING : cutOff(runTimes, runTimes.count, budget / 2 / (slicesPerTask + 1)),
    poolSpanNs: threadNs / (budget / 4),
    counterSpanNs: poolNs / (budget / 4 / READINGS_PER_TASK),
  };
}

/** The loops and the pools are thinned apart, so that a few tasks survive a busy loop, and the other way round. */
export function planThinning(survey: Survey, maxSlices: number, hasFlows: boolean): Thinning {
  const slicesPerTask = hasFlows ? 3 : 1;
  const loopCost = survey.busyTimes.count + survey.waits + survey.frames + survey.notes;
  const poolCost = survey.runTimes.count * (slicesPerTask + READINGS_PER_TASK);
  const poolBudget = Math.max(maxSlices / 3, maxSlices - loopCost);
  const loopBudget = maxSlices - Math.min(poolCost, poolBudget);
  const fits = loopCost + poolCost <= maxSlices;
  return {
    snapshotSpanNs: survey.blindNs() / (maxSlices / 32 / READINGS_PER_TASK),
    ...(fits || loopCost <= loopBudget
      ? { quietPhaseNs: NOTHING, sampleStride: 1, loopSpanNs: 0 }
      : thinLoops(survey, loopBudget)),
    ...(fits || poolCost <= poolBudget
      ? { shortTaskNs: NOTHING, poolSpanNs: 0, counterSpanNs: 0 }
      : thinPools(survey, poolBudget, slicesPerTask)),
  };
}

/** Lines for the user; none if nothing was thinned. */
export function describeThinning(thinning: Thinning, tally: Tally, maxSlices: number): string[] {
  const [quiet, short] = [thinning.quietPhaseNs, thinning.shortTaskNs].map(formatDuration);
  const done = [
    tally.phases > 0 && `merged ${plural(tally.phases, 'quiet phase')}, each with at most ${quiet} of work`,
    tally.tasks > 0 && `merged ${plural(tally.tasks, 'pool task')}, each of at most ${short}`,
    tally.pausesAndDrains > 0 &&
      `left out ${plural(tally.pausesAndDrains, 'GC pause or drain', 'GC pauses and drains')}, each of at most ${quiet}`,
    tally.samples > 0 && `left out ${plural(tally.samples, 'stack sample')} from the timeline`,
    thinning.counterSpanNs > 0 &&
      `kept the pool's peak and last depth of every ${formatDuration(thinning.counterSpanNs)}`,
  ].filter((line) => line !== false);
  if (done.length === 0) return [];
  return [`thinned to fit ${formatCount(maxSlices)} slices, with every stall kept whole: ${done.join('; ')}`];
}
