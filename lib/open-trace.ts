import { setImmediate } from 'node:timers/promises';
import { EventIterator } from './analysis/event-iterator';
import { EventQueue } from './analysis/event-queue';
import { type Selection, TraceReader } from './analysis/trace-reader';
import type { RecordedEvent } from './events';
import { reportOn } from './report/summary';
import type { Report } from './report/types';

const BATCH_EVENTS = 4096;

/** A trace file. Each iteration and each report streams through it anew. */
export class Trace implements AsyncIterable<RecordedEvent> {
  /** @internal */
  readonly reader: TraceReader;

  constructor(file: string, selection: Selection) {
    this.reader = new TraceReader(file, selection);
  }

  /** The moment from which every `startNs` counts, on the recording machine's `process.hrtime.bigint()` clock. */
  get originNs(): bigint {
    return this.reader.originNs;
  }

  /** Whether any part of the file has had to be skipped so far. */
  get damaged(): boolean {
    return this.reader.damaged;
  }

  report(): Report {
    return reportOn(this.reader);
  }

  [Symbol.asyncIterator](): AsyncIterableIterator<RecordedEvent> {
    const queue = EventQueue.recorded();
    const steps = this.reader.read(queue.observer);
    const fill = async (): Promise<void> => {
      await setImmediate(); // A long file must not starve the reader's own loop.
      while (queue.length < BATCH_EVENTS && !steps.next().done);
    };
    return new EventIterator(queue, fill, () => steps.return());
  }
}
