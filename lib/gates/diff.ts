import { PHASES } from '../events';
import type { LoopSummary, Report } from '../report/types';
import { formatDuration, MS, SECOND } from '../units';
import { FIGURES, type Figure, loopFigure, poolFigure, type Unit } from './figures';
import { type MatchedFindings, matchFindings } from './match-findings';
import type { Survey } from './survey';

export interface Comparison {
  name: string;
  label: string;
  unit: Unit;
  /** Each is absent where it is unknown. */
  before?: number;
  after?: number;
  change: 'better' | 'worse' | 'same' | 'unknown';
}

export interface Diff {
  before: { durationNs: number };
  after: { durationNs: number };
  /** What to know before trusting the comparison. */
  caveats: string[];
  findings: MatchedFindings;
  figures: Comparison[];
}

/** Two runs of one program differ a little. A change must be both this much of the larger figure, and this large. */
const LEAST_RELATIVE_CHANGE = 0.2;
const LEAST_CHANGE: Record<Unit, number> = { ns: MS, share: 0.02, count: 2 };

function changeOf(before: number | undefined, after: number | undefined, unit: Unit): Comparison['change'] {
  if (before === undefined || after === undefined) return 'unknown';
  const needed = Math.max(LEAST_CHANGE[unit], LEAST_RELATIVE_CHANGE * Math.max(before, after));
  return Math.abs(after - before) < needed ? 'same' : after < before ? 'better' : 'worse';
}

const shareOf = (ns: number, loop: LoopSummary): number => ns / Math.max(1, loop.durationNs);

/** Counts and totals are divided by time, so that runs of different lengths compare. */
function figuresOf(before: Report, after: Report): Record<string, Figure> {
  const tasksOf = ({ pools }: Report): Set<string> => new Set(pools.flatMap((pool) => Object.keys(pool.tasks)));
  const laterTasks = tasksOf(after);
  const tasks = [...tasksOf(before)].filter((name) => laterTasks.has(name));
  const loops = [...before.loops, ...after.loops];
  // `script` is mostly start-up.
  const phases = PHASES.filter((phase) => phase !== 'script' && phase !== 'unknown').filter((phase) =>
    loops.some((loop) => phase in loop.phases),
  );
  return {
    ...FIGURES,
    'stalls-per-minute': loopFigure('stalls a minute', 'count', (loop) =>
      Number(shareOf(loop.stalls * 60 * SECOND, loop).toFixed(1)),
    ),
    gc: loopFigure('time in GC', 'share', (loop) => loop.gc && shareOf(loop.gc.totalNs, loop)),
    ...Object.fromEntries(
      phases.map((phase) => [
        `phase.${phase}`,
        loopFigure(`time in ${phase}`, 'share', (loop) => shareOf(loop.phases[phase]?.totalNs ?? 0, loop)),
      ]),
    ),
    'pool-peak-queued': poolFigure('most tasks queued', 'count', ({ peakQueued }) => peakQueued),
    ...Object.fromEntries(
      tasks.flatMap((name) =>
        (['wait', 'run'] as const).map((part) => [
          `task.${name}.${part}-p99`,
          poolFigure(`${name} ${part} p99`, 'ns', (pool) => pool.tasks[name]?.[part]?.p99Ns),
        ]),
      ),
    ),
  };
}

function caveatsOf(before: Survey, after: Survey): string[] {
  const [earlier, later] = [before, after].map(({ report }) => report.loops[0]?.stallThresholdNs);
  const thresholds = `the stall thresholds differ (${formatDuration(earlier)} and ${formatDuration(later)})`;
  return [
    ...Object.entries({ before, after }).flatMap(([side, { doubts }]) =>
      [...new Set(Object.values(doubts).flat())].map((doubt) => `${side}: ${doubt}`),
    ),
    ...(earlier === later ? [] : [`${thresholds}, so findings may come or go for that reason alone`]),
  ];
}

export function diff(before: Survey, after: Survey): Diff {
  const figures = Object.entries(figuresOf(before.report, after.report)).map(([name, { label, unit, read }]) => {
    const [earlier, later] = [before, after].map(({ report }) => read(report)?.value);
    return { name, label, unit, before: earlier, after: later, change: changeOf(earlier, later, unit) };
  });
  return {
    before: { durationNs: before.report.durationNs },
    after: { durationNs: after.report.durationNs },
    caveats: caveatsOf(before, after),
    findings: matchFindings(before.report.findings, after.report.findings),
    figures,
  };
}
