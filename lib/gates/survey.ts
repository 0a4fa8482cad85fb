// Reads a trace for a gate: its report, and every reason why a figure could be worse than it shows.
import { type LoopInfo, type Observer, type PoolObserver, type StreamInfo, tee } from '../analysis/observer';
import type { TraceReader } from '../analysis/trace-reader';
import { Flag, TaskFlag } from '../format/records';
import { Summary } from '../report/summary';
import { loopName } from '../report/text';
import type { Report } from '../report/types';
import { plural } from '../units';
import type { Figure } from './figures';

export interface Survey {
  report: Report;
  /** By the source of the figures that they put in doubt. */
  doubts: Record<Figure['source'], string[]>;
}

class BlindSpots implements Observer {
  private readonly loops: LoopInfo[] = [];
  private readonly streams: StreamInfo[] = [];
  private unknownWaits = 0;

  loop(info: LoopInfo): undefined {
    this.loops.push(info);
    this.streams.push(info);
  }

  pool(info: StreamInfo): PoolObserver {
    this.streams.push(info);
    return {
      task: ({ waitNs, flags }) => {
        if (waitNs < 0 && !(flags & (TaskFlag.startedBeforeTracing | TaskFlag.cancelled))) this.unknownWaits++;
      },
    };
  }

  doubts({ damaged, lostEvents }: Report, { range }: TraceReader): Survey['doubts'] {
    const hitLimit = this.streams.some(({ ended, endNs }) => ended === 'budget' && endNs <= range.toNs);
    const headless = range.fromNs === 0 ? this.loops.find((loop) => !loop.fromItsStart) : undefined;
    const unhooked = this.loops.find((loop) => !(loop.flags & Flag.pool));
    const loop = [
      damaged && 'the file is damaged',
      lostEvents > 0 && `the trace lacks ${plural(lostEvents, 'event')}`,
      hitLimit && 'recording stopped early, at its size limit',
      headless && `the trace lacks the beginning of ${loopName(headless)}`,
    ];
    const pool = [
      ...loop,
      unhooked && `the pool of pid ${unhooked.pid} could not be traced`,
      this.unknownWaits > 0 &&
        `${plural(this.unknownWaits, 'task')} had been queued before tracing began, which --from can leave out`,
    ];
    const isReason = (reason: unknown): reason is string => typeof reason === 'string';
    return { loop: loop.filter(isReason), pool: pool.filter(isReason) };
  }
}

export function survey(reader: TraceReader): Survey {
  const [summary, blindSpots] = [new Summary(), new BlindSpots()];
  reader.readAll(tee(summary, blindSpots));
  const report = summary.report(reader);
  return { report, doubts: blindSpots.doubts(report, reader) };
}
