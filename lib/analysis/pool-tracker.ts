import { type Note, type RawStack, Tag, TaskFlag } from '../format/records';
import type { PoolSink, StreamInfo, TaskRecord } from '../format/streams';
import { lostWithin, type TraceContext, touches } from './context';
import { isRuntime } from './frames';
import type { OutstandingTask, PoolObserver, PoolState, Stack } from './observer';

/** Stacks of tasks that have not finished. Sampling is slow enough never to reach it. */
const MAX_SITES = 10_000;
/** Each chunk converts the cycle counter anew. */
const CLOCK_SLACK_NS = 500;

const submitOf = (task: Readonly<TaskRecord>): number => (task.waitNs > 0 ? task.startNs - task.waitNs : task.startNs);

/** Whether Node alone submitted it, to carry on a call of fs or zlib that takes several tasks. */
function isLaterStep(stack: RawStack): boolean {
  let outermost = '';
  for (let frame: RawStack | undefined = stack; frame; frame = frame.caller) {
    if (!isRuntime(frame)) return false;
    if (frame.file !== '' && !frame.file.endsWith('/task_queues')) outermost = frame.file;
  }
  return /^node:(internal\/)?(fs|zlib)\b/.test(outermost);
}

/** Joins a pool's tasks to their submit stacks, and reports those that never finish. */
export class PoolTracker implements PoolSink {
  private readonly sites = new Map<number, RawStack>();
  private state: PoolState | undefined;
  private reportedState: PoolState | undefined;
  private stateIsNew = false;
  private chunkStartNs: number;

  constructor(
    private readonly info: StreamInfo,
    private readonly observer: PoolObserver,
    private readonly context: TraceContext,
  ) {
    this.chunkStartNs = info.startNs;
  }

  task(task: TaskRecord): void {
    const stack = task.site === 0 ? undefined : this.stackOf(task.site);
    if (stack) this.sites.delete(task.site);
    const { range } = this.context;
    if (!touches(range, submitOf(task), task.startNs + task.durationNs)) return;
    if (this.chunkStartNs > range.toNs) this.settle(task);
    this.observer.task?.(task, stack);
  }

  /** The last state of a range lists tasks that are reported after it, and must not count twice. */
  private settle(task: TaskRecord): void {
    const isSame = (other: OutstandingTask): boolean =>
      other.name === task.name && Math.abs(submitOf(other) - submitOf(task)) < CLOCK_SLACK_NS;
    const outstanding = this.reportedState?.outstanding ?? [];
    const index = outstanding.findIndex(isSame);
    if (index >= 0) outstanding.splice(index, 1);
  }

  note({ tag, timeNs, text, stack, values }: Note): void {
    if (tag === Tag.site && stack) {
      if (this.sites.size >= MAX_SITES) this.sites.clear();
      const [site, earlier] = values;
      this.sites.set(site, (isLaterStep(stack) && this.sites.get(earlier)) || stack);
    } else if (tag === Tag.dropped) {
      this.lost(values[0], timeNs, 0);
    } else if (tag === Tag.poolState) {
      const [size, queued, running, peakQueued, cores, runningNs, runnableNs] = values;
      const demandNs = runningNs + runnableNs || undefined;
      this.state = {
        timeNs,
        size: size || undefined,
        queued,
        running,
        peakQueued,
        cores: cores || undefined,
        demandNs,
        outstanding: [],
      };
      this.stateIsNew = true;
    } else if (tag === Tag.outstanding && this.state) {
      const [thread, waitedNs, flags, site] = values;
      const task: OutstandingTask = {
        name: this.context.names.of(text),
        poolThread: thread - 1,
        threadId: -1,
        // Of a task that is still queued, the wait so far is known even if it began before tracing.
        waitNs: flags & TaskFlag.queuedBeforeTracing && thread > 0 ? -1 : waitedNs,
        startNs: timeNs,
        durationNs: Math.max(0, this.state.timeNs - timeNs),
        callbackDelayNs: -1,
        flags,
        site,
        stack: this.stackOf(site),
      };
      this.state.outstanding.push(task);
    }
  }

  lost(count: number, startNs: number, durationNs: number): void {
    const lost = lostWithin(this.context.range, count, startNs, durationNs);
    if (lost) this.observer.lost?.(lost);
  }

  chunkEnd(): void {
    const { state } = this;
    if (state && this.stateIsNew && touches(this.context.range, this.chunkStartNs, state.timeNs)) {
      this.reportedState = state;
      this.observer.state?.(state);
    }
    this.chunkStartNs = this.info.endNs;
    this.stateIsNew = false;
  }

  pause(): void {}

  end(): void {
    for (const task of [...(this.state?.outstanding ?? [])]) {
      if (task.poolThread >= 0) this.task(task);
    }
    this.observer.end?.();
  }

  private stackOf(site: number): Stack | undefined {
    const raw = this.sites.get(site);
    return raw && this.context.stacks.resolve(raw);
  }
}
