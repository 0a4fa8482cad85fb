import type { LostEvent } from '../../events';
import { TaskFlag } from '../../format/records';
import type { Drawing } from './drawing';
import { LOST, SHORT_TASKS, type TaskLabels, taskLabels } from './labels';
import type { Track } from './model';
import type { PoolSurvey } from './pool-survey';
import { Cell } from './task-table';
import type { ProcessTracks } from './tracks';

interface Lane {
  readonly track: Track;
  /** The end of its latest task. */
  endNs: number;
  /** The short tasks that have not been drawn yet: how many, since when, and how long they ran. */
  count: number;
  startNs: number;
  runNs: number;
}

const known = (value: number): number | undefined => (value < 0 ? undefined : value);

/** Draws one pool's tasks, which must come in order of their starts, on a track for each thread. */
export class TaskSlices {
  /** By the pool thread's number plus one. Lane 0 is for tasks that had no thread. */
  private readonly lanes: Lane[] = [];
  private readonly labels: TaskLabels[] = [];

  constructor(
    private readonly survey: PoolSurvey,
    private readonly tracks: ProcessTracks,
    private readonly drawing: Drawing,
  ) {
    // Viewers list tracks by their numbers.
    for (let thread = 0; thread < survey.threads; thread++) this.laneOf(thread);
  }

  draw(cells: Float64Array, row: number): void {
    const { range, thinning, tally } = this.drawing;
    if (cells[row + Cell.startNs] > range.toNs) return;
    const lane = this.laneOf(cells[row + Cell.poolThread]);
    // Each chunk converts the cycle counter anew, so neighbours can seem to overlap by a few nanoseconds.
    const startNs = Math.max(cells[row + Cell.startNs], lane.endNs);
    const endNs = Math.max(startNs, Math.min(cells[row + Cell.endNs], range.toNs));

    const isShort = cells[row + Cell.endNs] - cells[row + Cell.startNs] <= thinning.shortTaskNs;
    if (lane.count > 0 && (!isShort || endNs - lane.startNs > thinning.poolSpanNs)) this.drawShortTasks(lane);
    if (isShort) {
      if (lane.count++ === 0) lane.startNs = startNs;
      lane.runNs += endNs - startNs;
      tally.tasks++;
    } else {
      this.drawTask(lane.track, cells, row, startNs, endNs);
    }
    lane.endNs = endNs;
  }

  lost({ count, startNs }: LostEvent): void {
    this.laneOf(-1).track.instant(LOST, startNs, { count });
  }

  end(): void {
    for (const lane of this.lanes) {
      if (lane?.count > 0) this.drawShortTasks(lane);
    }
  }

  private drawTask(track: Track, cells: Float64Array, row: number, startNs: number, endNs: number): void {
    const { drawing } = this;
    const name = cells[row + Cell.name];
    this.labels[name] ??= taskLabels(this.survey.names.names[name]);
    const labels = this.labels[name];
    const waitNs = known(cells[row + Cell.waitNs]);
    const callbackDelayNs = known(cells[row + Cell.callbackDelayNs]);
    const flags = cells[row + Cell.flags];
    const details =
      flags === 0 && callbackDelayNs !== undefined
        ? { waitNs, callbackDelayNs }
        : {
            waitNs,
            callbackDelayNs,
            cancelled: (flags & TaskFlag.cancelled) !== 0 || undefined,
            partial: (flags & TaskFlag.startedBeforeTracing) !== 0 || undefined,
            unfinished: callbackDelayNs === undefined || undefined,
          };

    const calls = drawing.hasFlows ? this.tracks.calls(cells[row + Cell.threadId]) : undefined;
    const flow = calls && ++drawing.lastFlow;
    const submitNs = cells[row + Cell.submitNs];
    if (waitNs !== undefined && submitNs >= drawing.range.fromNs)
      calls?.instant(labels.submit, submitNs, undefined, flow);
    track.begin(labels.run, startNs, details, flow);
    track.end(endNs);
    const callbackNs = cells[row + Cell.endNs] + (callbackDelayNs ?? Infinity);
    if (callbackNs <= drawing.range.toNs) calls?.instant(labels.callback, callbackNs, undefined, flow, true);
  }

  private drawShortTasks(lane: Lane): void {
    lane.track.begin(SHORT_TASKS, lane.startNs, { tasks: lane.count, runNs: lane.runNs });
    lane.track.end(lane.endNs);
    lane.count = lane.runNs = 0;
  }

  private laneOf(poolThread: number): Lane {
    this.lanes[poolThread + 1] ??= {
      track: this.tracks.add('pool', poolThread < 0 ? 'pool: no thread' : `pool: thread #${poolThread}`),
      endNs: this.drawing.range.fromNs,
      count: 0,
      startNs: 0,
      runNs: 0,
    };
    return this.lanes[poolThread + 1];
  }
}
