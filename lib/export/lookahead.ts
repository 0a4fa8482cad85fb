// Samples, GC pauses, drains and stalls reach an observer after the phases that they belong to. To have
// them first, a second read runs a bounded way ahead of the first and queues them.
import type { Range } from '../analysis/context';
import { type LoopInfo, type LoopObserver, type Observer, tee } from '../analysis/observer';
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

const lengthOf = (loops: Iterable<Upcoming>): number => [...loops].reduce((sum, upcoming) => sum + upcoming.length, 0);

export class Lookahead {
  /** Every read meets the loops in the same order. These are the ones that the read behind has yet to meet. */
  private readonly unclaimed: Upcoming[] = [];
  private readonly open = new Set<Upcoming>();
  private hasEverything = false;
  private queued = 0;
  private chunksToRecount = 0;

  constructor(
    private readonly source: TraceSource,
    private readonly stacks: StackTable,
  ) {}

  /** A plain read for `observer`, which spares `read` its read ahead if all that it would queue fits. */
  *readFirst(observer: Observer): Generator<number, void> {
    this.hasEverything = true;
    for (const share of this.source.read(tee(observer, this.scout()))) {
      if (this.isFull()) {
        this.hasEverything = false;
        for (const upcoming of this.open) upcoming.dropBefore(Infinity);
      }
      yield share;
    }
    if (this.hasEverything) return;
    this.unclaimed.length = this.chunksToRecount = 0;
    this.open.clear();
  }

  /** By the time a phase is reported, what happened inside it is in its loop's `Upcoming`. */
  *read(observer: InformedObserver): Generator<number, void> {
    const behind = this.source.read(this.informed(observer));
    if (this.hasEverything) return yield* behind;

    const ahead = this.source.read(this.scout());
    let [leadChunks, aheadShare, behindShare] = [0, 0, 0];
    let isAheadDone = false;
    try {
      for (;;) {
        // However full the queues, it stays two chunks of every stream ahead.
        if (!isAheadDone && (leadChunks <= 4 * this.open.size + 4 || !this.isFull())) {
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
        yield (aheadShare + behindShare) / 2;
      }
    } finally {
      ahead.return();
      behind.return();
    }
  }

  /** To be asked once a chunk. */
  private isFull(): boolean {
    if (--this.chunksToRecount <= 0) {
      this.queued = lengthOf(this.open);
      this.chunksToRecount = this.open.size;
    }
    return this.queued >= MAX_QUEUED;
  }

  private scout(): Observer {
    return {
      loop: () => {
        const upcoming = new Upcoming();
        this.unclaimed.push(upcoming);
        this.open.add(upcoming);
        return upcoming.scout(this.stacks, this.source.range);
      },
    };
  }

  private informed(observer: InformedObserver): Observer {
    return {
      pool: (info) => observer.pool?.(info),
      loop: (info) => {
        const upcoming = this.unclaimed.shift() ?? new Upcoming();
        const loop = observer.loop(info, upcoming);
        const end = loop.end?.bind(loop);
        loop.end = () => {
          end?.();
          this.open.delete(upcoming);
        };
        return loop;
      },
    };
  }
}

/** For a job that reads the trace only once. */
export function readWithLookahead(
  source: TraceSource,
  stacks: StackTable,
  observer: InformedObserver,
): Generator<number, void> {
  return new Lookahead(source, stacks).read(observer);
}
