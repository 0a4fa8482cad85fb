import type { PoolObserver, PoolState, StreamInfo, TaskRecord } from '../../analysis/observer';
import type { LostEvent } from '../../events';
import { DepthReadings } from './depth-counters';
import type { Drawing } from './drawing';
import { type PoolSurvey, submitOf, Watermark } from './pool-survey';
import { TaskSlices } from './task-slices';
import { Cell, TaskTable } from './task-table';
import type { ProcessTracks } from './tracks';

/** Puts one pool's tasks in order of time, draws them, and counts how many are queued and running. */
export class PoolSweep implements PoolObserver {
  private readonly tasks = new TaskTable();
  private readonly watermark = new Watermark();
  /** The survey's stragglers that have yet to join `tasks`, the earliest last. */
  private readonly stragglerRows: number[];
  private readonly slices: TaskSlices;
  private readonly exact: DepthReadings;
  private readonly snapshots: DepthReadings;
  private sweptNs = -Infinity;
  private queued = 0;
  private running = 0;

  constructor(
    private readonly info: StreamInfo,
    private readonly survey: PoolSurvey,
    tracks: ProcessTracks,
    private readonly drawing: Drawing,
  ) {
    const { counterSpanNs, snapshotSpanNs } = drawing.thinning;
    this.stragglerRows = survey.stragglers.rowsBy(Cell.submitNs, -Infinity, Infinity).reverse();
    this.slices = new TaskSlices(survey, tracks, drawing);
    this.exact = new DepthReadings(tracks, counterSpanNs, survey.blind, 'sweep');
    this.snapshots = new DepthReadings(tracks, snapshotSpanNs, survey.blind, 'snapshots');
    this.exact.read(Math.max(info.startNs, drawing.range.fromNs), 0, 0);
  }

  task(task: TaskRecord): void {
    const submitNs = submitOf(task, this.info);
    if (submitNs >= this.watermark.timeNs) this.tasks.add(task, submitNs, this.survey.names.indexOf(task.name));
    if (this.watermark.pass(task)) this.sweepUntil(this.watermark.timeNs);
  }

  state({ timeNs, queued, running }: PoolState): void {
    if (timeNs <= this.drawing.range.toNs) this.snapshots.read(timeNs, queued, running);
  }

  lost(lost: LostEvent): void {
    this.slices.lost(lost);
  }

  end(): void {
    this.sweepUntil(Infinity);
    this.slices.end();
    this.exact.flush();
    this.snapshots.flush();
  }

  private sweepUntil(untilNs: number): void {
    const { tasks, stragglerRows, sweptNs } = this;
    const { stragglers } = this.survey;
    while (stragglers.cells[stragglerRows[stragglerRows.length - 1] + Cell.submitNs] < untilNs)
      tasks.copyFrom(stragglers, stragglerRows.pop() as number);

    const starts = tasks.rowsBy(Cell.startNs, sweptNs, untilNs);
    for (const row of starts) this.slices.draw(tasks.cells, row);
    this.count(tasks.rowsBy(Cell.submitNs, sweptNs, untilNs), starts, tasks.rowsBy(Cell.endNs, sweptNs, untilNs));
    tasks.dropBefore(untilNs);
    this.sweptNs = untilNs;
  }

  /** Merges the three kinds of edge. */
  private count(submits: number[], starts: number[], ends: number[]): void {
    const { cells } = this.tasks;
    const { fromNs, toNs } = this.drawing.range;
    const firstNs = Math.max(fromNs, this.info.startNs);
    let [submit, start, end] = [0, 0, 0];
    for (;;) {
      const submitNs = submit < submits.length ? cells[submits[submit] + Cell.submitNs] : Infinity;
      const startNs = start < starts.length ? cells[starts[start] + Cell.startNs] : Infinity;
      const endNs = end < ends.length ? cells[ends[end] + Cell.endNs] : Infinity;
      const timeNs = Math.min(submitNs, startNs, endNs);
      if (timeNs > toNs) return;
      if (timeNs === submitNs) {
        submit++;
        this.queued++;
      } else if (timeNs === startNs) {
        this.queued--;
        if (cells[starts[start++] + Cell.poolThread] >= 0) this.running++;
      } else {
        const row = ends[end++];
        // A task with no callback was still running when the trace ended.
        if (cells[row + Cell.poolThread] >= 0 && cells[row + Cell.callbackDelayNs] >= 0) this.running--;
      }
      this.exact.read(Math.max(timeNs, firstNs), this.queued, this.running);
    }
  }
}
