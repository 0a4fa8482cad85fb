import { Histogram } from '../analysis/histogram';
import type { PoolObserver, PoolState, Stack, StreamInfo, TaskName, TaskRecord } from '../analysis/observer';
import type { LostEvent } from '../events';
import { TaskFlag } from '../format/records';
import type { Findings } from './findings';
import { PoolContention } from './pool-contention';
import type { Percentiles, PoolSummary, TaskSummary } from './types';

class TaskTally {
  count = 0;
  cancelled = 0;
  readonly wait = new Histogram();
  readonly run = new Histogram();
  readonly callbackDelay = new Histogram();
}

/** Leaves out each histogram that has nothing in it. */
function measured(histograms: Record<string, Histogram>): Record<string, Percentiles> {
  const filled = Object.entries(histograms).filter(([, histogram]) => histogram.count > 0);
  return Object.fromEntries(filled.map(([name, histogram]) => [name, histogram.percentiles()]));
}

/** Sums up one process's pool, in bounded memory. */
export class PoolSummarizer implements PoolObserver {
  lostEvents = 0;
  readonly contention: PoolContention;
  private readonly tallies = new Map<TaskName, TaskTally>();
  private readonly wait = new Histogram();
  private last: PoolState | undefined;
  private peakQueued = 0;

  constructor(
    private readonly info: StreamInfo,
    findings: Findings,
  ) {
    this.contention = new PoolContention(info, findings);
  }

  task(task: TaskRecord, stack: Stack | undefined): void {
    let tally = this.tallies.get(task.name);
    if (!tally) {
      tally = new TaskTally();
      this.tallies.set(task.name, tally);
    }
    tally.count++;
    if (task.flags & TaskFlag.cancelled) {
      tally.cancelled++;
      return;
    }
    if (task.waitNs >= 0) {
      tally.wait.add(task.waitNs);
      this.wait.add(task.waitNs);
    }
    if (!(task.flags & TaskFlag.startedBeforeTracing)) {
      tally.run.add(task.durationNs);
      if (task.callbackDelayNs >= 0) tally.callbackDelay.add(task.callbackDelayNs);
    }
    this.contention.task(task, stack);
  }

  state(state: PoolState): void {
    this.last = state;
    this.peakQueued = Math.max(this.peakQueued, state.peakQueued);
    this.contention.state(state);
  }

  lost({ count }: LostEvent): void {
    this.lostEvents += count;
  }

  end(): void {
    this.contention.end();
    for (const task of this.last?.outstanding ?? []) {
      if (task.poolThread < 0) this.wait.add(task.waitNs);
    }
  }

  summarize(): PoolSummary {
    const byLoad = [...this.tallies].sort(([, left], [, right]) => right.run.totalNs - left.run.totalNs);
    const tasks = byLoad.map(
      ([{ name, kind }, { count, cancelled, wait, run, callbackDelay }]): [string, TaskSummary] => [
        name,
        { kind, count, cancelled, ...measured({ wait, run, callbackDelay }) },
      ],
    );
    const size = this.last?.size;
    return {
      pid: this.info.pid,
      ...(size && { size }),
      peakQueued: this.peakQueued,
      ...measured({ wait: this.wait }),
      tasks: Object.fromEntries(tasks),
    };
  }
}
