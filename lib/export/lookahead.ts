// Samples, GC pauses, drains and stalls reach an observer after the phases that they belong to. To have
// them first, a second read runs a bounded way ahead of the first and queues them.
import type { Range } from '../analysis/context';
import type { LoopInfo, LoopObserver, Observer } from '../analysis/observer';
import type { TraceReader } from '../analysis/trace-reader';
import { GC_KINDS } from '../events';
import { SpanQueue } from './span-queue';
import type { StackTable } from './stack-table';

/** What an export needs of a trace. */
export type TraceSource = Pick<TraceReader, 'read' | 'range' | 'pids'>;

export const DRAIN_QUEUES = ['nextTick', 'promise'] as const;

/** More than a loop can record in the second or two by which a sample is late. */
const MAX_QUEUED = 2 ** 21;

/**
 * What is still to come on one loop, each kind in order. These are stamped by other clock reads than the
 * phases, so a span belongs to the phase that holds its middle. Their consumer takes them off the queues.
 */
export class Upcoming {
  /** A sample spans the interval that it stands for. Its value is a node of the StackTable. */
  readonly samples = new SpanQueue();
  /** The value indexes GC_KINDS. */
  readonly pauses = new SpanQueue();
  /** The value indexes DRAIN_QUEUES. */
  readonly drains = new SpanQueue();
  readonly stalls = new SpanQueue();
  /** No sample, pause or drain has its middle before this. */
  nextNs = Infinity;

  get length(): number {
    return this.samples.length + this.pauses.length + this.drains.length + this.stalls.length;
  }

  dropBefore(timeNs: number): void {
    this.samples.dropBefore(timeNs);
    this.pauses.dropBefore(timeNs);
    this.drains.dropBefore(timeNs);
    this.dropStallsBefore(timeNs);
    this.nextNs = Math.min(this.samples.middleNs, this.pauses.middleNs, this.drains.middleNs);
  }

  /** Must be asked in order of time. */
  overlapsStall(startNs: number, endNs: number): boolean {
    this.dropStallsBefore(startNs);
    return this.stalls.length > 0 && this.stalls.startNs < endNs;
  }

  private dropStallsBefore(timeNs: number): void {
    while (this.stalls.length > 0 && this.stalls.endNs <= timeNs) this.stalls.shift();
  }

  /** The observer that fills the queues. */
  scout(stacks: StackTable, { fromNs, toNs }: Range): LoopObserver {
    const add = (queue: SpanQueue, startNs: number, endNs: number, value: number): void => {
      queue.push(startNs, endNs, value);
      this.nextNs = Math.min(this.nextNs, (startNs + endNs) / 2);
    };
    const addClipped = (queue: SpanQueue, startNs: number, durationNs: number, value: number): void =>
      add(queue, Math.max(startNs, fromNs), Math.min(startNs + durationNs, toNs), value);
    return {
      sample: (timeNs, intervalNs, stack) =>
        add(this.samples, timeNs - intervalNs / 2, timeNs + intervalNs / 2, stacks.nodeOf(stack)),
      gc: ({ startNs, durationNs, kind }) => addClipped(this.pauses, startNs, durationNs, GC_KINDS.indexOf(kind)),
      microtasks: ({ startNs, durationNs, queue }) =>
        addClipped(this.drains, startNs, durationNs, DRAIN_QUEUES.indexOf(queue)),
      stall: ({ startNs, durationNs }) => this.stalls.push(startNs, startNs + durationNs, 0),
    };
  }
}

export interface InformedObserver extends Pick<Observer, 'pool'> {
  loop(info: LoopInfo, upcoming: Upcoming): LoopObserver;
}

/** As `read()`, but by the time a phase is reported, what happened inside it is in its loop's `Upcoming`. */
export function* readWithLookahead(
  source: TraceSource,
  stacks: StackTable,
  observer: InformedObserver,
): Generator<number, void> {
  // Both reads meet the loops in the same order.
  const unclaimed: Upcoming[] = [];
  const open = new Set<Upcoming>();
  const ahead = source.read({
    loop() {
      const upcoming = new Upcoming();
      unclaimed.push(upcoming);
      open.add(upcoming);
      return upcoming.scout(stacks, source.range);
    },
  });
  const behind = source.read({
    pool: (info) => observer.pool?.(info),
    loop(info) {
      const upcoming = unclaimed.shift() ?? new Upcoming();
      const loop = observer.loop(info, upcoming);
      const end = loop.end?.bind(loop);
      loop.end = () => {
        end?.();
        open.delete(upcoming);
      };
      return loop;
    },
  });

  let [queued, chunksToRecount, leadChunks, aheadShare, behindShare] = [0, 0, 0, 0, 0];
  let isAheadDone = false;
  try {
    for (;;) {
      if (--chunksToRecount <= 0) {
        queued = [...open].reduce((sum, upcoming) => sum + upcoming.length, 0);
        chunksToRecount = open.size;
      }
      // However full the queues, it stays two chunks of every stream ahead.
      if (!isAheadDone && (leadChunks <= 4 * open.size + 4 || queued < MAX_QUEUED)) {
        const step = ahead.next();
        isAheadDone = step.done === true;
        aheadShare = step.value ?? 1;
        leadChunks++;
      } else {
        const step = behind.next();
        if (step.done) return;
        behindShare = step.value;
        leadChunks--;
      }
      yield (aheadShare + 3 * behindShare) / 4;
    }
  } finally {
    ahead.return();
    behind.return();
  }
}
