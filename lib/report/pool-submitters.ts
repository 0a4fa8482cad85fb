import { type Blame, blame } from '../analysis/culprit';
import { isRuntime } from '../analysis/frames';
import type { Stack, TaskName, TaskRecord } from '../analysis/observer';
import { spanOf, type TaskSpan } from './task-window';

const SAMPLES_KEPT = 64;
const NEIGHBOURS = 5;

const runNs = (task: TaskSpan): number => task.endNs - task.startNs;
const reachesProgram = (stack: Stack | undefined): boolean => stack?.some((frame) => !isRuntime(frame)) === true;

/** All the tasks that are quicker than this take a twentieth of the time between them. */
function shortestThatMatters(tasks: readonly TaskSpan[]): number {
  const runs = new Float64Array(tasks.map(runNs)).sort();
  let leftNs = runs.reduce((sum, ns) => sum + ns, 0) / 20;
  for (const ns of runs) {
    leftNs -= ns;
    if (leftNs < 0) return ns;
  }
  return 0;
}

/** Names the code that submitted some tasks, from the few submit stacks that are sampled. */
export class Submitters {
  /** The latest tasks of each name that were sampled. */
  private readonly sampled = new Map<TaskName, TaskSpan[]>();

  add(task: TaskRecord, stack: Stack): void {
    if (!reachesProgram(stack)) return;
    this.sampled.set(task.name, [...(this.sampled.get(task.name) ?? []).slice(1 - SAMPLES_KEPT), spanOf(task, stack)]);
  }

  /** `tasks` all have one name. */
  blameFor(tasks: readonly TaskSpan[]): Blame {
    // Quick tasks of the same name from elsewhere may be all that was sampled. They are not to blame.
    const leastNs = shortestThatMatters(tasks) / 2;
    const isTelling = (task: TaskSpan): boolean => runNs(task) >= leastNs && reachesProgram(task.stack);
    const own = tasks.filter(isTelling);
    // Only the first tasks of a burst are sampled, so those submitted nearest in time speak for the rest.
    const { name, submitNs } = tasks[tasks.length >> 1];
    const distanceNs = (task: TaskSpan): number => Math.abs(task.submitNs - submitNs);
    const others = (this.sampled.get(name) ?? [])
      .filter(isTelling)
      .sort((left, right) => distanceNs(left) - distanceNs(right));
    const alike = own.length > 0 ? own : others.slice(0, NEIGHBOURS);
    return blame(
      alike.map((task) => ({ stack: task.stack ?? [], weight: runNs(task) })),
      false,
    );
  }
}
