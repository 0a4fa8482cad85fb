import type { Range } from '../../analysis/context';
import { formatCount } from '../../units';
import type { Job } from '../job';
import { Lookahead, type TraceSource } from '../lookahead';
import { StackTable } from '../stack-table';
import { asPart } from '../steps';
import { DepthReadings } from './depth-counters';
import type { Drawing } from './drawing';
import { LoopSlices } from './loop-slices';
import type { TimelineWriter } from './model';
import { PoolSweep } from './pool-sweep';
import { Survey } from './survey';
import { describeThinning, planThinning } from './thinning';
import { Tracks } from './tracks';

const SURVEY_SHARE = 0.3;

/** Where each process's depth must come from its loops' phases. */
function blindRanges({ pools }: Survey): Map<bigint, Range[]> {
  const ranges = new Map<bigint, Range[]>();
  for (const { info, blind } of pools) {
    if (blind.length > 0) ranges.set(info.process, [...(ranges.get(info.process) ?? []), ...blind]);
  }
  return ranges;
}

interface Drawn {
  /** What was merged or left out, in words for the user. */
  omissions: string[];
  isThinned: boolean;
  /** The slices of stalls and marks, which are always kept. */
  unthinnable: number;
}

/** Draws a trace, thinned to about `maxSlices`. Yields the share that is done. */
export function* drawTimeline(
  source: TraceSource,
  writer: TimelineWriter,
  maxSlices: number,
): Generator<number, Drawn> {
  const { range } = source;
  const survey = new Survey(range, writer.pool !== 'none');
  const stacks = new StackTable();
  const lookahead = new Lookahead(source, stacks);
  yield* asPart(lookahead.readFirst(survey), 0, SURVEY_SHARE);

  const hasFlows = writer.pool === 'flows';
  const thinning = planThinning(survey, maxSlices, hasFlows);
  const tally = { phases: 0, tasks: 0, samples: 0, pausesAndDrains: 0, keptForStalls: 0 };
  const drawing: Drawing = { range, stacks, frameLabels: [], thinning, tally, hasFlows, lastFlow: 0 };
  const tracks = new Tracks(writer, source.pids);
  const blind = blindRanges(survey);
  const reading = lookahead.read({
    loop(info, upcoming) {
      const ranges = blind.get(info.process);
      const depths = ranges && new DepthReadings(tracks.of(info), thinning.snapshotSpanNs, ranges, 'snapshots');
      return new LoopSlices(info, upcoming, tracks.of(info), drawing, depths);
    },
    pool(info) {
      const pool = survey.pools.shift();
      return pool && new PoolSweep(info, pool, tracks.of(info), drawing);
    },
  });
  yield* asPart(reading, SURVEY_SHARE, 1);

  const thinned = describeThinning(thinning, tally, maxSlices);
  return {
    omissions: [...thinned, ...stacks.notes()],
    isThinned: thinned.length > 0,
    unthinnable: survey.notes + tally.keptForStalls,
  };
}

/** Draws an export's timeline, and notes what its user should know. */
export function* exportTimeline({ reader, maxSlices, notes }: Job, writer: TimelineWriter): Generator<number, void> {
  const { omissions, isThinned, unthinnable } = yield* drawTimeline(reader, writer, maxSlices);
  notes.push(...omissions);
  if (isThinned) notes.push('for full detail, select a range with --from and --to, or give --no-thin');
  if (unthinnable > maxSlices / 4)
    notes.push(`stalls and marks alone have ${formatCount(unthinnable)} slices, which may be too many for the viewer`);
}
