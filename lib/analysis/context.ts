import type { LostEvent } from '../events';
import type { TaskNames } from '../format/task-names';
import type { StackResolver } from './stack-resolver';

export interface Range {
  readonly fromNs: number;
  readonly toNs: number;
}

export const EVERYTHING: Range = { fromNs: -Infinity, toNs: Infinity };

/** What the trackers of one trace share. */
export interface TraceContext {
  readonly range: Range;
  readonly stacks: StackResolver;
  readonly names: TaskNames;
  nextStallId: number;
}

/** How much of a span lies between `fromNs` and `toNs`. */
export function overlapNs(startNs: number, endNs: number, fromNs: number, toNs: number): number {
  return Math.max(0, Math.min(endNs, toNs) - Math.max(startNs, fromNs));
}

export function touches(range: Range, startNs: number, endNs: number): boolean {
  return startNs <= range.toNs && (endNs > range.fromNs || startNs === range.fromNs);
}

export function lostWithin(range: Range, count: number, startNs: number, durationNs: number): LostEvent | undefined {
  if (
    durationNs > 0
      ? overlapNs(startNs, startNs + durationNs, range.fromNs, range.toNs) === 0
      : !touches(range, startNs, startNs)
  )
    return undefined;
  const fromNs = Math.max(startNs, range.fromNs);
  return { type: 'lost', count, startNs: fromNs, durationNs: Math.min(startNs + durationNs, range.toNs) - fromNs };
}
