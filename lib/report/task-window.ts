import type { Stack, TaskName, TaskRecord } from '../analysis/observer';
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

  add(task: TaskRecord, stack: Stack | undefined): void {
    const slot = this.count++ % TaskWindow.CAPACITY;
    const at = slot * FIELDS;
    if (at === this.times.length) {
      const times = new Float64Array(at * 2);
      times.set(this.times);
      this.times = times;
    }
    this.times[at] = task.waitNs > 0 ? task.startNs - task.waitNs : task.startNs;
    this.times[at + 1] = task.startNs;
    this.times[at + 2] = task.startNs + task.durationNs;
    this.names[slot] = task.name;
    this.stacks[slot] = stack;
  }

  /** The tasks from number `from` up to number `to`, as far as the ring still has them, that reach into `periods`. */
  spans(from: number, to: number, periods: Periods): TaskSpan[] {
    const spans: TaskSpan[] = [];
    for (let index = Math.max(0, from, this.count - TaskWindow.CAPACITY); index < to; index++) {
      const slot = index % TaskWindow.CAPACITY;
      const at = slot * FIELDS;
      if (!periods.meets(this.times[at], this.times[at + 2])) continue;
      spans.push({
        name: this.names[slot],
        submitNs: this.times[at],
        startNs: this.times[at + 1],
        endNs: this.times[at + 2],
        stack: this.stacks[slot],
      });
    }
    return spans;
  }
}
