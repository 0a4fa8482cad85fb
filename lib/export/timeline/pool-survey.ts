// A task is recorded at its callback, which can be any time after its submit. To sweep over tasks in
// order of time with few in memory, the survey sets aside the stragglers, and finds where tasks are missing.
import type { Range } from '../../analysis/context';
import type { Histogram } from '../../analysis/histogram';
import type { PoolObserver, PoolState, StreamInfo, TaskRecord } from '../../analysis/observer';
import { TaskNameList, TaskTable } from './task-table';

const BATCH_TASKS = 2 ** 14;

export const submitOf = (task: TaskRecord, info: StreamInfo): number =>
  task.waitNs >= 0 ? task.startNs - task.waitNs : Math.min(info.startNs, task.startNs);

/** A time that trails the tasks by one or two batches. Every read of a trace moves it in the same steps. */
export class Watermark {
  /** A task that was submitted before this is a straggler. */
  timeNs = -Infinity;
  private batchStartNs = -Infinity;
  private latestNs = -Infinity;
  private count = 0;

  /** True if it moved. */
  pass(task: TaskRecord): boolean {
    if (task.startNs > this.latestNs) this.latestNs = task.startNs;
    if (++this.count % BATCH_TASKS !== 0) return false;
    this.timeNs = this.batchStartNs;
    this.batchStartNs = this.latestNs;
    return true;
  }
}

export class PoolSurvey implements PoolObserver {
  readonly names = new TaskNameList();
  readonly stragglers = new TaskTable();
  /** Where the trace lacks tasks that were queued or running, in order. */
  readonly blind: Range[] = [];
  threads = 0;

  private readonly watermark = new Watermark();
  private lastCallbackNs = -Infinity;
  /** The latest two states, and the earlier of them as it was at the latest callback. */
  private latest: PoolState | undefined;
  private earlier: PoolState | undefined;
  private beforeLastCallback: PoolState | undefined;
  private hasUnreportedWork = false;
  private hasLost = false;

  constructor(
    readonly info: StreamInfo,
    private readonly range: Range,
    private readonly runTimes: Histogram,
  ) {}

  task(task: TaskRecord): void {
    this.runTimes.add(task.durationNs);
    if (task.poolThread >= this.threads) this.threads = task.poolThread + 1;
    const submitNs = submitOf(task, this.info);
    if (submitNs < this.watermark.timeNs) this.stragglers.add(task, submitNs, this.names.indexOf(task.name));
    this.watermark.pass(task);
    if (task.callbackDelayNs < 0) return;
    this.lastCallbackNs = Math.max(this.lastCallbackNs, task.startNs + task.durationNs + task.callbackDelayNs);
    this.beforeLastCallback = this.earlier;
    if (this.latest && this.lastCallbackNs > this.latest.timeNs) this.hasUnreportedWork = false;
  }

  lost(): void {
    this.hasLost = true;
  }

  state(state: PoolState): void {
    if (this.hasLost) this.addBlind(this.earlier, state, state.timeNs);
    this.hasLost = false;
    if (state.timeNs > this.lastCallbackNs && state.queued + state.running > 0) this.hasUnreportedWork = true;
    this.earlier = this.latest;
    this.latest = state;
  }

  /** Tasks whose callbacks never ran are in the trace only if they were still running. */
  end(): void {
    const wasCut = this.info.ended === 'cut' && this.info.endNs <= this.range.toNs;
    if (wasCut || this.hasUnreportedWork || this.hasLost)
      this.addBlind(this.beforeLastCallback, this.latest, wasCut ? Infinity : this.info.endNs);
  }

  /** A missing task was submitted after `before`, or was outstanding then and was not running any more by `after`. */
  private addBlind(before: PoolState | undefined, after: PoolState | undefined, toNs: number): void {
    let fromNs = before?.timeNs ?? -Infinity;
    const stillHeld = after?.outstanding.filter((task) => task.poolThread >= 0 && task.startNs <= fromNs) ?? [];
    for (const task of before?.outstanding ?? []) {
      if (!stillHeld.some(({ poolThread }) => poolThread === task.poolThread))
        fromNs = Math.min(fromNs, submitOf(task, this.info));
    }
    for (let last = this.blind.at(-1); last && last.toNs >= fromNs; last = this.blind.at(-1)) {
      fromNs = Math.min(fromNs, last.fromNs);
      this.blind.pop();
    }
    this.blind.push({ fromNs: Math.max(fromNs, this.info.startNs), toNs });
  }
}
