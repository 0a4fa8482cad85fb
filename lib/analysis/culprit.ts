import type { Frame } from '../events';
import { functionKey, isDependency, isRuntime, isUsers } from './frames';
import type { Stack } from './observer';

export interface WeightedStack {
  stack: Stack;
  weight: number;
}

export const evenly = (stacks: readonly Stack[]): WeightedStack[] => stacks.map((stack) => ({ stack, weight: 1 }));

export interface Blame {
  culprit?: Frame;
  /** The weightiest stack that leads through the culprit. */
  stack: Stack;
}

export function heaviest<Item>(items: Iterable<Item>, weightOf: (item: Item) => number): Item | undefined {
  let best: Item | undefined;
  for (const item of items) {
    if (best === undefined || weightOf(item) > weightOf(best)) best = item;
  }
  return best;
}

function commonest(samples: readonly WeightedStack[]): Stack {
  const totals = new Map<string, WeightedStack>();
  for (const { stack, weight } of samples) {
    const key = stack.map((frame) => `${frame.function}${frame.file}${frame.line}`).join();
    totals.set(key, { stack, weight: weight + (totals.get(key)?.weight ?? 0) });
  }
  return heaviest(totals.values(), (total) => total.weight)?.stack ?? [];
}

/** The innermost eligible function that is on the stack for at least `needed` of the weight. */
function innermost(
  samples: readonly WeightedStack[],
  isEligible: (frame: Frame) => boolean,
  needed: number,
): Blame | undefined {
  const keysOf = samples.map(({ stack }) => [...new Set(stack.filter(isEligible).map(functionKey))]);
  const inclusive = new Map<string, number>();
  samples.forEach(({ weight }, index) => {
    for (const key of keysOf[index]) inclusive.set(key, weight + (inclusive.get(key) ?? 0));
  });
  const votes = new Map<string, number>();
  samples.forEach(({ weight }, index) => {
    const key = keysOf[index].find((candidate) => (inclusive.get(candidate) ?? 0) >= needed);
    if (key) votes.set(key, weight + (votes.get(key) ?? 0));
  });
  const winner = heaviest(votes, ([, weight]) => weight)?.[0];
  if (winner === undefined) return undefined;
  const stack = commonest(samples.filter((_, index) => keysOf[index].includes(winner)));
  return { culprit: stack.find((frame) => functionKey(frame) === winner), stack };
}

/**
 * Names the user's function behind most of the samples; failing that, a dependency's; failing that, none.
 *
 * With `sparse`, most samples are expected to fall between callbacks, in Node's own queues, so only
 * those that reach the program's code are counted.
 */
export function blame(samples: readonly WeightedStack[], sparse: boolean): Blame {
  const weightOf = (some: readonly WeightedStack[]): number => some.reduce((sum, { weight }) => sum + weight, 0);
  const counted = sparse
    ? samples.filter(({ stack }) => stack.some((frame) => isUsers(frame) || isDependency(frame)))
    : samples;
  const needed = weightOf(counted) * 0.45;
  return (
    innermost(counted, isUsers, needed) ?? innermost(counted, isDependency, needed) ?? { stack: commonest(samples) }
  );
}

/** The globals `process` and `performance` are getters. */
const readsClock = (frame: Frame | undefined): boolean =>
  frame !== undefined && isRuntime(frame) && /^(get\b|now$|hrtime)/.test(frame.function);

/**
 * For a queue that never empties. Probes gather at a job's first call into Node, often a look at the
 * clock. A helper that is mostly seen doing that gives way to the job that calls it.
 */
export function blameJob(samples: readonly WeightedStack[]): Blame {
  const found = blame(samples, true);
  const { culprit, stack } = found;
  const caller = culprit && stack[stack.indexOf(culprit) + 1];
  if (!culprit || !caller || !isUsers(caller) || caller.function === '(anonymous)') return found;
  const callees = samples.flatMap((sample) => {
    const depth = sample.stack.findIndex((frame) => functionKey(frame) === functionKey(culprit));
    return depth < 0 ? [] : [sample.stack[depth - 1]];
  });
  return callees.filter(readsClock).length * 2 > callees.length ? { culprit: caller, stack } : found;
}
