import type { Stack, TaskName, TaskRecord } from '../analysis/observer';
import { MS } from '../units';
import type { Periods } from './periods';

/** A task, as the search for contention sees it. */
export interface TaskSpan {
  name: TaskName;
  submitNs: number;
  startNs: number;
  endNs: number;
  stack: Stack | undefined;
}

const FIELDS = 3;
/** A task that ran this long may have held up one that has yet to be seen, so it outlasts the ring. */
const LONG_RUN_NS = MS;
const LONG_RUNS_KEPT = 4096;

export function spanOf(task: Readonly<TaskRecord>, stack: Stack | undefined): TaskSpan {
  const { name, startNs, waitNs, durationNs } = task;
  return { name, submitNs: startNs - Math.max(0, waitNs), startNs, endNs: startNs + durationNs, stack };
}

/** The latest tasks, in a ring. They become objects only when some task has been kept waiting. */
export class TaskWindow {
  static readonly CAPACITY = 32_768;
  /** How many tasks have ever been added. */
  count = 0;
  private times = new Float64Array(256 * FIELDS);
  private readonly names: TaskName[] = [];
  private readonly stacks: Array<Stack | undefined> = [];
  private readonly longRuns: TaskSpan[] = [];
  private longRunCount = 0;

  add(task: TaskRecord, stack: Stack | undefined): void {
    const slot = this.count++ % TaskWindow.CAPACITY;
    const at = slot * FIELDS;
    if (at === this.times.length) {
      const times = new Float64Array(at * 2);
      times.set(this.times);
      this.times = times;
    }
    if (this.times[at + 2] - this.times[at + 1] >= LONG_RUN_NS)
      this.longRuns[this.longRunCount++ % LONG_RUNS_KEPT] = this.spanAt(slot);
    this.times[at] = task.waitNs > 0 ? task.startNs - task.waitNs : task.startNs;
    this.times[at + 1] = task.startNs;
    this.times[at + 2] = task.startNs + task.durationNs;
    this.names[slot] = task.name;
    this.stacks[slot] = stack;
  }

  /** The tasks from number `from` on, which the ring must still have. */
  since(from: number): TaskSpan[] {
    const spans: TaskSpan[] = [];
    for (let index = from; index < this.count; index++) spans.push(this.spanAt(index % TaskWindow.CAPACITY));
    return spans;
  }

  /** The tasks before number `to` that ran during `periods`, as far as they are still known. */
  ranDuring(periods: Periods, to: number): TaskSpan[] {
    const spans = this.longRuns.filter((task) => periods.meets(task.startNs, task.endNs));
    for (let index = Math.max(0, this.count - TaskWindow.CAPACITY); index < to; index++) {
      const slot = index % TaskWindow.CAPACITY;
      if (periods.meets(this.times[slot * FIELDS + 1], this.times[slot * FIELDS + 2])) spans.push(this.spanAt(slot));
    }
    return spans;
  }

  private spanAt(slot: number): TaskSpan {
    const at = slot * FIELDS;
    return {
      name: this.names[slot],
      submitNs: this.times[at],
      startNs: this.times[at + 1],
      endNs: this.times[at + 2],
      stack: this.stacks[slot],
    };
  }
}
