import type { TraceEvent } from '../events';
import type { EventQueue } from './event-queue';

/** An async iterator over events that come in batches. It costs a third of what an async generator does. */
export class EventIterator<Event extends TraceEvent> implements AsyncIterableIterator<Event> {
  private refilling: Promise<void> | undefined;
  private isDone = false;

  /** `fill` leaves the queue empty only at the end. `release` is called once, however the iteration ends. */
  constructor(
    private readonly queue: EventQueue<Event>,
    private readonly fill: () => Promise<void>,
    private readonly release: () => void,
  ) {}

  [Symbol.asyncIterator](): this {
    return this;
  }

  next(): Promise<IteratorResult<Event, undefined>> {
    if (this.isDone) return Promise.resolve({ value: undefined, done: true });
    if (!this.refilling && !this.queue.isEmpty) return Promise.resolve({ value: this.queue.shift(), done: false });
    return this.nextAfterRefill();
  }

  async return(): Promise<IteratorResult<Event, undefined>> {
    this.finish();
    return { value: undefined, done: true };
  }

  /** Apart from `next`, which would otherwise allocate this closure's context at every call. */
  private nextAfterRefill(): Promise<IteratorResult<Event, undefined>> {
    this.refilling ??= this.refill();
    return this.refilling.then(() => this.next());
  }

  private async refill(): Promise<void> {
    let hasMore = false;
    try {
      this.queue.clear();
      await this.fill();
      hasMore = !this.queue.isEmpty;
    } finally {
      this.refilling = undefined;
      if (!hasMore) this.finish();
    }
  }

  private finish(): void {
    this.queue.clear();
    if (!this.isDone) this.release();
    this.isDone = true;
  }
}
