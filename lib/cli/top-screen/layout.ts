// A snapshot as text: a frame for a terminal, or plain lines for a pipe.
import { isRuntime } from '../../analysis/frames';
import { PHASES, type StallEvent } from '../../events';
import { describeFrame, plainText, table } from '../../report/terminal';
import { headlineOf, loopName } from '../../report/text';
import { formatCount, formatDuration, formatPercent, MS, plural } from '../../units';
import type { LoopFigures, LoopView, PoolView, Snapshot, StallView } from './live-model';

/** `text` is plain, so that it can be cut to the terminal's width before it is styled. */
export interface Line {
  text: string;
  style?: 'bold' | 'dim' | 'red' | 'yellow' | 'inverse';
}

export interface Context {
  title: string;
  /** The trace's time 0, in milliseconds since 1970. */
  wallOriginMs: number;
  notices: readonly string[];
}

const BAR_CELLS = 10;
const MOST_FRAMES = 8;
const USUAL_PHASES: readonly string[] = ['timers', 'poll', 'check'];

const clockTime = (ms: number): string => new Date(ms).toTimeString().slice(0, 8);
const shortName = ({ pid, threadId }: { pid: number; threadId: number }): string =>
  threadId === 0 ? `${pid}` : `${pid}/w${threadId}`;
const bar = (share: number): string => '█'.repeat(Math.round(share * BAR_CELLS)).padEnd(BAR_CELLS, '·');
const headed = ([heading, ...rows]: string[]): Line[] => [
  { text: heading, style: 'bold' },
  ...rows.map((text) => ({ text })),
];
const describeStall = (stall: StallEvent): string => `${formatDuration(stall.durationNs)}, ${headlineOf(stall)}`;

/** The phases that any of these loops spent a visible share of its time in. */
const phasesOf = (figures: ReadonlyArray<LoopFigures | undefined>): Array<(typeof PHASES)[number]> =>
  PHASES.filter((name) => USUAL_PHASES.includes(name) || figures.some((each) => each && each.phases[name] >= 0.0005));

function loopTable(loops: readonly LoopView[]): Line[] {
  const rows = loops.map(({ figures, ...loop }) => [
    shortName(loop),
    figures ? `${bar(figures.utilization)} ${formatPercent(figures.utilization).padStart(6)}` : 'unknown',
    ...[figures?.delay.p50Ns, figures?.delay.p99Ns, figures?.delay.maxNs].map((ns) => formatDuration(ns).padStart(8)),
    formatPercent(figures?.gc).padStart(6),
  ]);
  const lines = headed(table([['LOOP', 'UTILIZATION', 'DELAY p50', 'p99', 'max', 'GC'], ...rows], ''));
  loops.forEach(({ stuck, figures }, index) => {
    if (stuck || (figures?.utilization ?? 0) >= 0.9) lines[index + 1].style = stuck ? 'red' : 'yellow';
  });
  return lines;
}

function phaseTable(loops: readonly LoopView[]): Line[] {
  const phases = phasesOf(loops.map(({ figures }) => figures));
  const rows = loops.map(({ figures, ...loop }) => [
    shortName(loop),
    ...[...phases.map((name) => figures?.phases[name]), figures && 1 - figures.utilization].map((share) =>
      formatPercent(share).padStart(6),
    ),
  ]);
  return headed(table([['TIME IN', ...phases, 'waiting'], ...rows], ''));
}

const threadsOf = ({ running, size }: PoolView): string => `${running}${size ? ` of ${size}` : ''}`;

function poolTable(pools: readonly PoolView[]): Line[] {
  const rows = pools.map((pool) => [
    String(pool.pid),
    threadsOf(pool),
    ...[pool.queued, pool.peakQueued, pool.finished].map(formatCount),
    ...[pool.wait?.p99Ns, pool.wait?.maxNs].map((ns) => (ns === undefined ? '-' : formatDuration(ns))),
    plainText(pool.mostlyRunning ?? '-'),
  ]);
  return headed(table([['POOL', 'RUNNING', 'QUEUED', 'PEAK', 'DONE', 'WAIT p99', 'max', 'MOSTLY'], ...rows], ''));
}

function stuckLines({ stuck, ...loop }: LoopView, mostFrames: number): Line[] {
  if (!stuck) return [];
  const frames = stuck.stack.filter((frame, index) => index === 0 || !isRuntime(frame)).slice(0, mostFrames);
  return [
    { text: `STUCK ${shortName(loop)} for ${describeStall(stuck)}`, style: 'red' },
    ...frames.map((frame): Line => ({ text: `    at ${describeFrame(frame)}`, style: 'dim' })),
  ];
}

function stallLines({ stalls, stallCount }: Snapshot, wallOriginMs: number): Line[] {
  if (stalls.length === 0) return [{ text: 'No stall has ended yet.', style: 'dim' }];
  const rows = stalls.map((stall) => [
    clockTime(wallOriginMs + stall.startNs / MS),
    shortName(stall),
    formatDuration(stall.durationNs),
  ]);
  const lines = table(rows, '').map((row, index) => `${row}  ${headlineOf(stalls[index])}`);
  return headed([`LATEST STALLS (${formatCount(stallCount)} in all)`, ...lines]);
}

const lossOf = ({ lostEvents }: Snapshot): string[] =>
  lostEvents > 0 ? [`${plural(lostEvents, 'event')} could not be kept`] : [];

/** At most `height` lines. If the loops do not all fit, the busiest are shown. */
export function layOutFrame(snapshot: Snapshot, { title, wallOriginMs, notices }: Context, height: number): Line[] {
  const isTall = height >= 40;
  // Each loop takes a row in up to three tables; the rest is headings, and room for a few stalls.
  const mostRows = Math.max(1, Math.floor((height - 14) / 3));
  const keep = <Row>(rows: Row[], load: (row: Row) => number): Row[] => {
    const busiest = new Set(rows.toSorted((left, right) => load(right) - load(left)).slice(0, mostRows));
    return rows.filter((row) => busiest.has(row));
  };
  const loops = keep(snapshot.loops, ({ stuck, figures }) => (stuck ? 2 : (figures?.utilization ?? 0)));
  const pools = keep(snapshot.pools, ({ queued, running }) => queued + running);
  const shown = loops.length < snapshot.loops.length ? `  the ${loops.length} busiest of ${snapshot.loops.length}` : '';
  const sections: Line[][] = [
    [
      { text: `loopscope top  ${clockTime(Date.now())}${shown}  ${plainText(title)}`, style: 'inverse' },
      ...[...notices.slice(-2), ...lossOf(snapshot)].map((text): Line => ({ text: plainText(text), style: 'yellow' })),
    ],
    loopTable(loops),
    phaseTable(loops),
    pools.length > 0 ? poolTable(pools) : [],
    loops.flatMap((loop) => stuckLines(loop, isTall ? MOST_FRAMES : 2)),
    stallLines(snapshot, wallOriginMs),
  ];
  const filled = sections.filter((lines) => lines.length > 0);
  return filled.flatMap((lines, index) => (index > 0 ? [{ text: '' }, ...lines] : lines)).slice(0, height);
}

function describeLoop({ figures }: LoopView): string {
  if (!figures) return 'nothing seen yet';
  const { utilization, delay, phases } = figures;
  const times = phasesOf([figures]).map((name) => `${name} ${formatPercent(phases[name])}`);
  const [p50, p99, max] = [delay.p50Ns, delay.p99Ns, delay.maxNs].map(formatDuration);
  return `utilization ${formatPercent(utilization)}; delay p50 ${p50}, p99 ${p99}, max ${max}; ${times.join(', ')}`;
}

function describePool(pool: PoolView): string {
  const { queued, peakQueued, finished, wait, mostlyRunning } = pool;
  return [
    `${threadsOf(pool)} running, ${formatCount(queued)} queued (peak ${formatCount(peakQueued)}), ${formatCount(finished)} done`,
    ...(wait ? [`wait p99 ${formatDuration(wait.p99Ns)}, max ${formatDuration(wait.maxNs)}`] : []),
    ...(mostlyRunning ? [`mostly ${plainText(mostlyRunning)}`] : []),
  ].join('; ');
}

/** Each line stands alone. `newStalls` are those that no earlier line has told of. */
export function layOutLines(snapshot: Snapshot, newStalls: readonly StallView[]): string[] {
  const lines = [
    ...snapshot.loops.map((loop) => `${loopName(loop)}: ${describeLoop(loop)}`),
    ...snapshot.pools.map((pool) => `pid ${pool.pid}, pool: ${describePool(pool)}`),
    ...newStalls.toReversed().map((stall) => `${loopName(stall)}: stall of ${describeStall(stall)}`),
    ...snapshot.loops.flatMap((loop) =>
      loop.stuck ? [`${loopName(loop)}: stuck for ${describeStall(loop.stuck)}`] : [],
    ),
    ...lossOf(snapshot),
  ];
  const time = new Date().toISOString();
  return lines.map((line) => `${time} ${line}`);
}
