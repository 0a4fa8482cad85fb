import { recordedEvents } from '../../analysis/event-maker';
import type { Job } from '../job';

/** The events of `openTrace()`, one to a line. */
export function write({ reader, output }: Job): Generator<number, void> {
  return reader.read(recordedEvents((event) => output.text(`${JSON.stringify(event)}\n`)));
}
