// Tracks of things at a moment: the axis, marks, and figures that change.
import type { LoopData } from '../data';
import { firstAbove, type Series } from './columns';
import { formatTime } from './details';
import type { Track } from './track-list';

const LEAST_TICK_GAP = 100;

export const axisTrack: Track = {
  name: '',
  height: 20,
  draw(painter) {
    const leastNs = Math.max(1, painter.pixelNs * LEAST_TICK_GAP);
    const power = 10 ** Math.floor(Math.log10(leastNs));
    const stepNs = [1, 2, 5, 10].map((factor) => factor * power).find((ns) => ns >= leastNs) ?? leastNs;
    for (let tick = Math.ceil(painter.fromNs / stepNs); tick * stepNs <= painter.toNs; tick++) {
      const x = Math.round(painter.x(tick * stepNs));
      const text = formatTime(tick * stepNs, stepNs);
      painter.box('line-strong', x, x + 1, 4, 16);
      if (x + text.length * 7 + 6 < painter.width) painter.label('muted', text, x + 1, Infinity, 10);
    }
  },
};

export function markTrack(marks: LoopData['marks']): Track {
  const timesNs = Float64Array.from(marks, ({ startNs }) => startNs);
  return {
    name: 'Marks',
    height: 17,
    draw(painter) {
      for (let at = firstAbove(timesNs, painter.fromNs - 1); timesNs[at] <= painter.toNs; ) {
        const x = Math.floor(painter.x(timesNs[at]));
        const next = firstAbove(timesNs, painter.timeAt(x + 1), at + 1);
        painter.box('text', x, x + 2, 1, 15);
        painter.label('text', marks[next - 1].name, x + 2, painter.x(timesNs[next] ?? Infinity), 8);
        at = next;
      }
    },
    describe(timeNs, _y, { pixelNs }) {
      const mark = marks[firstAbove(timesNs, timeNs + 4 * pixelNs) - 1];
      if (!mark || timeNs - mark.startNs > (mark.name.length * 6 + 8) * pixelNs) return undefined;
      return { title: mark.name, rows: [['marked at', formatTime(mark.startNs, pixelNs)]] };
    },
  };
}

export interface SeriesStyle {
  name: string;
  /** What a value is, for hovering. */
  meaning: string;
  colour: string;
  height: number;
  format(value: number): string;
  /** The least that the top of the scale may be, so that a trifle does not fill it. */
  leastTop: number;
}

/** Each pixel shows the greatest value that it covers, so no peak is lost. */
export function seriesTrack(series: Series, { name, meaning, colour, height, format, leastTop }: SeriesStyle): Track {
  const top = Math.max(series.peak, leastTop);
  return {
    name,
    note: `up to ${format(top)}`,
    height,
    draw(painter) {
      painter.bars(colour, (x) => {
        const value = series.maxWithin(painter.timeAt(x), painter.timeAt(x + 1));
        return value > 0 ? Math.max(1 / height, value / top) : 0;
      });
    },
    describe: (timeNs, _y, { pixelNs }) => ({
      title: name,
      rows: [
        [meaning, format(series.maxWithin(timeNs - pixelNs, timeNs + pixelNs))],
        ['at', formatTime(timeNs, pixelNs)],
      ],
    }),
  };
}
