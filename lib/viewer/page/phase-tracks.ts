// Tracks of where a loop's time went. Each pixel shows the shares of the time that it covers.
import { formatCount, formatDuration, formatPercent } from '../../units';
import { USES, WAITING } from '../data';
import type { PhaseRows } from './columns';
import { type Details, formatTime } from './details';
import type { Painter, Scale } from './painter';
import type { Track } from './track-list';

const LEAST_LABEL_WIDTH = 32;

/** For each pixel and each use, the share of the pixel's time that went to that use and those before it. */
function stackedShares(rows: PhaseRows, scale: Scale): (x: number, use: number) => number {
  const shares = new Float32Array(scale.width * USES.length);
  let [before, after] = [new Float64Array(USES.length), new Float64Array(USES.length)];
  rows.totalsBefore(scale.fromNs, after);
  for (let x = 0; x < scale.width; x++) {
    [before, after] = [after, before];
    rows.totalsBefore(scale.timeAt(x + 1), after);
    for (let use = 0, share = 0; use < USES.length; use++) {
      share += (after[use] - before[use]) / scale.pixelNs;
      shares[x * USES.length + use] = share;
    }
  }
  return (x, use) => (use < 0 ? 0 : shares[x * USES.length + use]);
}

/** The busy share of the time that was recorded; undefined if none was. */
export function utilizationOf(totals: Float64Array): number | undefined {
  const busyNs = totals.subarray(0, WAITING).reduce((sum, ns) => sum + ns, 0);
  return busyNs + totals[WAITING] > 0 ? busyNs / (busyNs + totals[WAITING]) : undefined;
}

function describeMix(rows: PhaseRows, fromNs: number, toNs: number, title: string): Details | undefined {
  const totals = rows.totalsWithin(fromNs, toNs);
  if (totals.every((ns) => ns <= 0)) return undefined;
  return {
    title,
    span: { startNs: fromNs, durationNs: toNs - fromNs },
    rows: [
      ['at', formatTime(fromNs, toNs - fromNs)],
      ['utilization', formatPercent(utilizationOf(totals))],
      ...USES.map((use, at): Details['rows'][0] => [use, totals[at] >= 0.5 && formatDuration(totals[at])]),
    ],
  };
}

function describePhases(rows: PhaseRows, timeNs: number, { pixelNs }: Scale): Details | undefined {
  const { first, end } = rows.at(timeNs);
  const [startNs, durationNs] = [rows.startOf(first), rows.startOf(end) - rows.startOf(first)];
  if (durationNs < pixelNs)
    return describeMix(rows, timeNs - pixelNs / 2, timeNs + pixelNs / 2, `${formatDuration(pixelNs)} of the loop`);
  const { counts, uses } = rows.columns;
  if (counts[first] > 0)
    return describeMix(rows, startNs, startNs + durationNs, `${formatCount(counts[first])} short phases, merged`);
  const use = USES[uses[first]];
  return {
    title: use === 'waiting' ? 'waiting in poll' : use === 'lost' ? 'not recorded' : use,
    tone: use,
    span: { startNs, durationNs },
    rows: [
      ['duration', formatDuration(durationNs)],
      ['at', formatTime(startNs, durationNs / 10)],
      ['iteration', use !== 'lost' && formatCount(rows.iterations[first])],
    ],
  };
}

function labelPhases(rows: PhaseRows, painter: Painter): void {
  const { counts, uses, lengthsNs } = rows.columns;
  for (let x = 0; x < painter.width; x += LEAST_LABEL_WIDTH) {
    const { first, end } = rows.at(painter.timeAt(x));
    if (first === end) continue;
    const [left, right] = [painter.x(rows.startOf(first)), painter.x(rows.startOf(end))];
    const use = USES[uses[first]];
    const text = right - left > 110 ? `${use}  ${formatDuration(lengthsNs[first])}` : use;
    if (counts[first] === 0) {
      painter.label(`on-${use}`, text, left, right, painter.height / 2);
    }
    x = Math.max(x, right - LEAST_LABEL_WIDTH + 1);
  }
}

export function phaseTrack(name: string, rows: PhaseRows, height: number, isLabelled: boolean): Track {
  return {
    name,
    height,
    describe: (timeNs, _y, scale) => describePhases(rows, timeNs, scale),
    draw(painter) {
      const shareAt = stackedShares(rows, painter);
      USES.forEach((use, at) => {
        painter.bars(
          use,
          (x) => shareAt(x, at),
          (x) => shareAt(x, at - 1),
        );
      });
      if (isLabelled) labelPhases(rows, painter);
    },
  };
}

/** Averaged over this many pixels, or it would only flicker between idle and busy. */
const SMOOTHING = 8;

export function utilizationTrack(rows: PhaseRows, height: number): Track {
  const windowAt = (x: number, scale: Scale): [number, number] => {
    const left = x - (x % SMOOTHING);
    return [scale.timeAt(left), scale.timeAt(left + SMOOTHING)];
  };
  return {
    name: 'Utilization',
    note: 'up to 100%',
    height,
    describe: (timeNs, _y, scale) =>
      describeMix(
        rows,
        ...windowAt(scale.x(timeNs), scale),
        `${formatDuration(scale.pixelNs * SMOOTHING)} of the loop`,
      ),
    draw(painter) {
      const totals = Array.from({ length: painter.width }, (_, x) => rows.totalsWithin(...windowAt(x, painter)));
      painter.bars('series', (x) => utilizationOf(totals[x]) ?? 0);
    },
  };
}
