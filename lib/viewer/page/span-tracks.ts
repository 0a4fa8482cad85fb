// Tracks of things that begin and end: functions, tasks, pauses and stalls.
import { formatCount, formatDuration } from '../../units';
import type { Label, SpanColumns, StallData } from '../data';
import { firstAbove, Spans } from './columns';
import { type Details, formatTime } from './details';
import type { Painter } from './painter';
import type { Track } from './track-list';

const LANE_HEIGHT = 17;
/** The pointer finds a span from this many pixels away. */
const SLACK = 3;
/** Narrower spans are drawn together in columns of this many pixels. */
const GRAIN = 2;
/** A few heights let neighbouring bars be drawn as one. */
const LEVELS = 4;

/** A bar's height is the busy share of its time, but never so little that it cannot be seen. */
function drawLane(spans: Spans, labels: readonly Label[], painter: Painter, top: number): void {
  const { startsNs, busyNs, columns } = spans;
  const { lengthsNs, counts } = columns;
  const grainNs = GRAIN * painter.pixelNs;
  const bar = (at: number, left: number, right: number, share: number): void => {
    const height = Math.round((LANE_HEIGHT - 1) * Math.min(1, 0.3 + (Math.round(share * LEVELS) / LEVELS) * 0.7));
    painter.box(labels[columns.labels[at]].tone, left, right, top + LANE_HEIGHT - 1 - height, height);
  };
  for (let at = firstAbove(spans.reachesNs, painter.fromNs); at < startsNs.length && startsNs[at] < painter.toNs; ) {
    const left = Math.floor(painter.x(startsNs[at]));
    if (lengthsNs[at] >= grainNs) {
      const right = Math.max(left + 1, Math.floor(painter.x(startsNs[at] + lengthsNs[at])));
      const { name, tone } = labels[columns.labels[at]];
      bar(at, left, right - (right - left > 4 ? 1 : 0), 1 - columns.idleNs[at] / lengthsNs[at]);
      if (counts[at] === 1) painter.label(`on-${tone}`, name, left, right, top + (LANE_HEIGHT - 1) / 2);
      at++;
    } else {
      // All the spans that begin in this column, but for a last one that is wide enough to draw.
      const column = left - (left % GRAIN);
      let end = firstAbove(startsNs, painter.timeAt(column + GRAIN), at + 1);
      if (lengthsNs[end - 1] >= grainNs) end--;
      bar(at, column, column + GRAIN, (busyNs[end - 1] - (at > 0 ? busyNs[at - 1] : 0)) / grainNs);
      at = end;
    }
  }
}

function describeSpan({ columns, startsNs }: Spans, at: number, labels: readonly Label[]): Details {
  const { title, tone } = labels[columns.labels[at]];
  const [count, durationNs] = [columns.counts[at], columns.lengthsNs[at]];
  const isMerged = count > 1;
  const figure = (name: string, values: number[] | undefined): Details['rows'][0] => [
    name,
    !isMerged && values && formatDuration(values[at] < 0 ? undefined : values[at]),
  ];
  return {
    title: isMerged ? `${formatCount(count)} ${title}, merged` : title,
    tone,
    span: { startNs: startsNs[at], durationNs },
    rows: [
      figure('in the queue', columns.waitsNs),
      [isMerged ? 'in all' : 'duration', formatDuration(durationNs - columns.idleNs[at])],
      figure('until its callback', columns.callbackDelaysNs),
      ['at', formatTime(startsNs[at], durationNs / 10)],
    ],
  };
}

/** One lane under another. */
export function spanTrack(
  name: string,
  lanes: readonly SpanColumns[],
  labels: readonly Label[],
  describe = describeSpan,
): Track {
  const all = lanes.map((lane) => new Spans(lane));
  return {
    name,
    height: all.length * LANE_HEIGHT,
    draw(painter) {
      for (const [depth, spans] of all.entries()) drawLane(spans, labels, painter, depth * LANE_HEIGHT);
    },
    describe(timeNs, y, { pixelNs }) {
      const spans = all[Math.floor(y / LANE_HEIGHT)];
      const at = spans?.near(timeNs, SLACK * pixelNs) ?? -1;
      return at < 0 ? undefined : describe(spans, at, labels);
    },
  };
}

const causeOf = ({ startup, cause }: StallData): string => (startup ? 'start-up' : cause);

export function describeStall(stall: StallData, labels: readonly Label[]): Details {
  const { startNs, durationNs, culprit, callbacks } = stall;
  const part = (ns: number | undefined): string | false => ns !== undefined && formatDuration(ns);
  return {
    title: `${causeOf(stall)} in ${stall.phase}`,
    tone: stall.startup ? 'runtime' : 'stall',
    span: stall,
    rows: [
      ['culprit', culprit === undefined ? 'unknown' : labels[culprit].title],
      ['duration', `${formatDuration(durationNs)}${stall.ongoing ? ', and not over' : ''}`],
      ['callbacks', callbacks !== undefined && `about ${formatCount(callbacks)}`],
      ['CPU', part(stall.cpuNs)],
      ['GC', part(stall.gcNs)],
      ['blocked', part(stall.blockedNs)],
      ['descheduled', part(stall.descheduledNs)],
      ['at', formatTime(startNs, durationNs / 10)],
    ],
  };
}

/** `stalls` are in order. */
export function stallTrack(stalls: readonly StallData[], labels: readonly Label[]): Track {
  const captions = stalls.map((stall): Label => {
    const culprit = stall.culprit === undefined ? '' : `: ${labels[stall.culprit].name}`;
    return { name: causeOf(stall) + culprit, title: '', tone: stall.startup ? 'runtime' : 'stall' };
  });
  const lane: SpanColumns = {
    startStepsNs: stalls.map(({ startNs }, at) => startNs - (stalls[at - 1]?.startNs ?? 0)),
    lengthsNs: stalls.map(({ durationNs }) => durationNs),
    idleNs: stalls.map(() => 0),
    counts: stalls.map(() => 1),
    labels: stalls.map((_, at) => at),
  };
  return spanTrack('Stalls', [lane], captions, (_spans, at) => describeStall(stalls[at], labels));
}
