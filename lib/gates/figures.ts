// The figures that `check` limits and `diff` compares. Each is that of the worst loop or pool.
import { heaviest } from '../analysis/culprit';
import { loopName } from '../report/text';
import type { LoopSummary, Percentiles, PoolSummary, Report } from '../report/types';
import { formatCount, formatDuration, formatPercent } from '../units';

/** A share is from 0 to 1. */
export type Unit = 'ns' | 'share' | 'count';

export interface Reading {
  value: number;
  /** The loop or the pool that has it. */
  where: string;
}

export interface Figure {
  label: string;
  unit: Unit;
  source: 'loop' | 'pool';
  /** Undefined if the report cannot tell. */
  read(report: Report): Reading | undefined;
}

const FORMATS = { ns: formatDuration, share: formatPercent, count: formatCount };

export const formatFigure = (value: number | undefined, unit: Unit): string =>
  value === undefined ? 'unknown' : FORMATS[unit](value);

function worstOf<Part>(
  parts: readonly Part[],
  measure: (part: Part) => number | undefined,
  nameOf: (part: Part) => string,
): Reading | undefined {
  const readings = parts.flatMap((part) => {
    const value = measure(part);
    return value === undefined ? [] : [{ value, where: nameOf(part) }];
  });
  return heaviest(readings, ({ value }) => value);
}

/** A loop that did nothing but start up has no delay and no utilization. */
const hasRun = (loop: LoopSummary): boolean => loop.waitNs > 0 || loop.delay.maxNs > 0;

export function loopFigure(label: string, unit: Unit, measure: (loop: LoopSummary) => number | undefined): Figure {
  return { label, unit, source: 'loop', read: ({ loops }) => worstOf(loops.filter(hasRun), measure, loopName) };
}

export function poolFigure(label: string, unit: Unit, measure: (pool: PoolSummary) => number | undefined): Figure {
  return { label, unit, source: 'pool', read: ({ pools }) => worstOf(pools, measure, ({ pid }) => `pid ${pid}`) };
}

const delayFigure = (label: string, key: keyof Percentiles): Figure =>
  loopFigure(label, 'ns', ({ delay }) => delay[key]);

/** A pool that was traced and had no task kept nothing waiting. */
const waitFigure = (label: string, key: keyof Percentiles): Figure =>
  poolFigure(label, 'ns', ({ wait, tasks }) => wait?.[key] ?? (Object.keys(tasks).length === 0 ? 0 : undefined));

/** By the name of their budget: `stall` is limited by `--max-stall`. */
export const FIGURES = {
  // Every delay is measured, so a budget may be below the threshold with which the trace was recorded.
  stall: delayFigure('longest stall', 'maxNs'),
  'delay-p50': delayFigure('delay p50', 'p50Ns'),
  'delay-p90': delayFigure('delay p90', 'p90Ns'),
  'delay-p99': delayFigure('delay p99', 'p99Ns'),
  'delay-p999': delayFigure('delay p99.9', 'p999Ns'),
  utilization: loopFigure('utilization', 'share', ({ utilization }) => utilization),
  'pool-wait': waitFigure('longest pool wait', 'maxNs'),
  'pool-wait-p99': waitFigure('pool wait p99', 'p99Ns'),
} satisfies Record<string, Figure>;

export type FigureName = keyof typeof FIGURES;
