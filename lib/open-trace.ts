import { setImmediate } from 'node:timers/promises';
import { BatchIterator } from './analysis/batch-iterator';
import { recordedEvents } from './analysis/event-maker';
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
    let batch: RecordedEvent[] = [];
    const steps = this.reader.read(recordedEvents((event) => batch.push(event)));
    const nextBatch = async (): Promise<RecordedEvent[] | undefined> => {
      await setImmediate(); // A long file must not starve the reader's own loop.
      batch = [];
      while (batch.length < BATCH_EVENTS && !steps.next().done);
      return batch.length > 0 ? batch : undefined;
    };
    return new BatchIterator(nextBatch, () => steps.return());
  }
}
