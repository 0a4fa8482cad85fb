import { styleText } from 'node:util';
import { isRuntime } from '../analysis/frames';
import { formatCount, formatDuration, formatPercent, plural, SECOND } from '../units';
import { describeEnding, describeFrame, plainText, table } from './terminal';
import type { Finding, LoopSummary, Moment, PoolSummary, Report, StartupSummary, TaskShare } from './types';

type Style = (format: 'bold' | 'dim' | 'red' | 'green' | 'yellow', text: string) => string;

const MOST_FINDINGS = 10;
const MOST_CALLERS = 3;

export const loopName = ({ pid, threadId }: { pid: number; threadId: number }): string =>
  `pid ${pid}, ${threadId === 0 ? 'main thread' : `worker ${threadId}`}`;

const describeMoment = ({ startNs, time }: Moment): string => `${(startNs / SECOND).toFixed(3)} s (${time})`;

const describeShares = (shares: readonly TaskShare[]): string =>
  shares
    .slice(0, 4)
    .map(({ name, count }) => `${formatCount(count)} × ${plainText(name)}`)
    .join(', ');

/** "long-callback in poll: parse (app.js:12)". */
export function headlineOf({ cause, phase, culprit }: Pick<Finding, 'cause' | 'phase' | 'culprit'>): string {
  return `${cause}${phase ? ` in ${phase}` : ''}${culprit ? `: ${describeFrame(culprit)}` : ''}`;
}

function stackLines({ stack, culprit }: Finding): string[] {
  const at = stack.findIndex((frame) => frame.function === culprit?.function && frame.file === culprit.file);
  if (at < 0) return [];
  const callers = stack
    .slice(at + 1)
    .filter((frame) => !isRuntime(frame))
    .slice(0, MOST_CALLERS);
  return [
    ...(at > 0 ? [`inside ${describeFrame(stack[at - 1])}`] : []),
    ...(callers.length > 0 ? [`called from ${callers.map(describeFrame).join(' < ')}`] : []),
  ];
}

function findingLines(finding: Finding, number: number, hasManyLoops: boolean, style: Style): string[] {
  const { count, totalNs, maxNs, worst, first, split, holders, waiters, estimates } = finding;
  const where =
    worst.threadId === undefined ? `pid ${worst.pid}` : loopName({ pid: worst.pid, threadId: worst.threadId });
  const details = [
    holders
      ? `${plural(count, 'spell')}, ${formatDuration(totalNs)} in all; the longest wait was ${formatDuration(maxNs)}`
      : `${plural(count, 'stall')}, ${formatDuration(totalNs)} in all; the longest was ${formatDuration(maxNs)}`,
    `worst at ${describeMoment(worst)}${hasManyLoops ? ` in ${where}` : ''}${count > 1 ? `; first at ${describeMoment(first)}` : ''}`,
  ];
  if (finding.ongoing) details.push(style('red', 'still going on when the trace ended'));
  if (split) {
    const parts = { CPU: split.cpuNs, GC: split.gcNs, blocked: split.blockedNs, descheduled: split.descheduledNs };
    details.push(
      Object.entries(parts)
        .map(([name, ns]) => `${name} ${formatDuration(ns)}`)
        .join(', '),
    );
  }
  if (holders && waiters)
    details.push(`holding the threads: ${describeShares(holders)}`, `kept waiting: ${describeShares(waiters)}`);
  if (estimates) {
    const sizes = estimates.map(
      ({ size, waitP99Ns, latencyP99Ns }) => `${size}: ${formatDuration(waitP99Ns)} / ${formatDuration(latencyP99Ns)}`,
    );
    details.push(`estimated p99 wait / wait and run, by pool size: ${sizes.join(', ')}`);
  }
  return [
    `${String(number).padStart(2)}. ${style('bold', headlineOf(finding))}`,
    ...[
      ...details,
      ...stackLines(finding).map((line) => style('dim', line)),
      style('yellow', plainText(finding.advice)),
    ].map((line) => `    ${line}`),
    '',
  ];
}

function findingsLines(report: Report, style: Style): string[] {
  const { findings, loops } = report;
  if (findings.length === 0) {
    const threshold = formatDuration(loops[0]?.stallThresholdNs);
    const waitedLong = report.pools.some(({ wait }) => (wait?.maxNs ?? 0) >= loops[0]?.stallThresholdNs);
    const pool = report.pools.length > 0 && !waitedLong ? ', and the thread pool kept no task waiting that long' : '';
    return [`${style('green', 'No findings.')} No stall reached ${threshold}${pool}.`, ''];
  }
  const rest = findings.length - MOST_FINDINGS;
  return [
    style('bold', `${plural(findings.length, 'finding')}, worst first`),
    '',
    ...findings
      .slice(0, MOST_FINDINGS)
      .flatMap((finding, index) => findingLines(finding, index + 1, loops.length > 1, style)),
    ...(rest > 0 ? [`    and ${formatCount(rest)} more, which --json lists`, ''] : []),
  ];
}

function startupLine({ durationNs, culprit, ...loop }: StartupSummary): string {
  return `  ${loopName(loop)}: ${formatDuration(durationNs)}${culprit ? `, mostly in ${describeFrame(culprit)}` : ''}`;
}

function loopLines(loop: LoopSummary, style: Style): string[] {
  const { delay, gc, handles } = loop;
  const rows = Object.entries(loop.phases).map(([phase, { count, totalNs, p50Ns, p99Ns, maxNs }]) => [
    phase,
    formatCount(count),
    ...[totalNs, p50Ns, p99Ns, maxNs].map(formatDuration),
  ]);
  const alive = Object.entries(handles ?? {}).map(([name, count]) => `${formatCount(count)} ${name}`);
  return [
    `${style('bold', `Loop of ${loopName(loop)}`)}: ${plural(loop.iterations, 'iteration')} in ${formatDuration(loop.durationNs)}${describeEnding(loop.ended)}`,
    `  utilization ${formatPercent(loop.utilization)}; delay p50 ${formatDuration(delay.p50Ns)}, p99 ${formatDuration(delay.p99Ns)}, max ${formatDuration(delay.maxNs)}`,
    ...(gc?.count
      ? [
          `  ${plural(gc.count, 'GC pause')}, ${formatDuration(gc.totalNs)} in all; the longest was ${formatDuration(gc.maxNs)}`,
        ]
      : []),
    ...(handles ? [`  kept alive at the end by: ${alive.join(', ') || 'nothing'}`] : []),
    ...(loop.exact
      ? []
      : [
          '  portable back end: the wait is approximate, and pending, idle, prepare and close are counted in their neighbours',
        ]),
    ...table([['phase', 'count', 'busy', 'p50', 'p99', 'max'], ...rows]),
    '',
  ];
}

function poolLines({ pid, size, peakQueued, tasks }: PoolSummary, style: Style): string[] {
  const title = style('bold', `Thread pool of pid ${pid}`);
  const rows = Object.entries(tasks).map(([name, { count, wait, run, callbackDelay }]) => [
    plainText(name),
    formatCount(count),
    ...[wait?.p99Ns, wait?.maxNs, run?.p99Ns, run?.maxNs, callbackDelay?.p99Ns].map(formatDuration),
  ]);
  if (rows.length === 0 && peakQueued === 0) return [`${title}: no tasks`, ''];
  return [
    `${title}: ${size === undefined ? 'size unknown' : plural(size, 'thread')}; at most ${formatCount(peakQueued)} queued`,
    ...table([['task', 'count', 'wait p99', 'wait max', 'run p99', 'run max', 'callback p99'], ...rows]),
    '',
  ];
}

/** What a reader must know before trusting the figures. */
export function caveatsOf({ damaged, lostEvents, loops }: Report): string[] {
  return [
    ...(damaged ? ['The file is cut short or damaged: this is the part that could be read.'] : []),
    ...(lostEvents > 0
      ? [
          `${plural(lostEvents, 'event')} could not be kept, and ${lostEvents === 1 ? 'is' : 'are'} missing from these figures.`,
        ]
      : []),
    ...(loops.some((loop) => loop.ended === 'budget')
      ? ['Recording stopped early, when the file reached its size limit (--max-size).']
      : []),
  ];
}

/** The report as people read it. It is coloured if `stream` is a terminal that wants that. */
export function formatReport(report: Report, stream: NodeJS.WritableStream): string {
  const style: Style = (format, text) => styleText(format, text, { stream });
  const caveats = caveatsOf(report).map((line) => style('red', line));
  const lines = [
    ...(caveats.length > 0 ? [...caveats, ''] : []),
    ...findingsLines(report, style),
    ...(report.startup.length > 0
      ? [`${style('bold', 'Start-up')}, which is in no finding`, ...report.startup.map(startupLine), '']
      : []),
    ...report.loops.flatMap((loop) => loopLines(loop, style)),
    ...report.pools.flatMap((pool) => poolLines(pool, style)),
  ];
  return lines.join('\n');
}
