import type { RecordedEvent, TraceEvent } from '../events';
import { liveEvents, recordedEvents, toPhaseEvent, withOrigin } from './event-maker';
import type { LoopInfo, Observer } from './observer';

const ROW = 9;
/** In place of a phase's number: the event is the next of `others`. */
const OTHER = -1;

/**
 * Holds a chunk's events until an iterator takes them. Phases, which are nearly all of them, wait as
 * rows of numbers: objects that waited would outlive a scavenge, which costs more than making them.
 */
export class EventQueue<Event extends TraceEvent> {
  readonly observer: Observer;
  private rows = new Float64Array(ROW * 1024);
  private readAt = 0;
  private writeAt = 0;
  private readonly others: TraceEvent[] = [];
  private othersRead = 0;

  static live(): EventQueue<TraceEvent> {
    return new EventQueue(false);
  }

  static recorded(): EventQueue<RecordedEvent> {
    return new EventQueue(true);
  }

  private constructor(private readonly hasOrigins: boolean) {
    const events = (hasOrigins ? recordedEvents : liveEvents)((event) => {
      const at = this.addRow();
      this.rows[at] = OTHER;
      this.others.push(event);
    });
    this.observer = {
      ...events,
      loop: (info) => ({
        ...events.loop?.(info),
        phase: (phase, startNs, durationNs, waitNs) => this.addPhase(info, phase, startNs, durationNs, waitNs),
      }),
    };
  }

  get length(): number {
    return (this.writeAt - this.readAt) / ROW;
  }

  get isEmpty(): boolean {
    return this.readAt === this.writeAt;
  }

  /** It must not be empty. */
  shift(): Event {
    const { rows, readAt: at } = this;
    this.readAt += ROW;
    if (rows[at] === OTHER) return this.others[this.othersRead++] as Event;
    const loop = { iteration: rows[at + 4], poolQueued: rows[at + 5] | 0, poolRunning: rows[at + 6] | 0 };
    const event = toPhaseEvent(loop, rows[at] | 0, rows[at + 1], rows[at + 2], rows[at + 3]);
    return (this.hasOrigins ? withOrigin(event, rows[at + 7] >>> 0, rows[at + 8] >>> 0) : event) as Event;
  }

  clear(): void {
    this.readAt = this.writeAt = this.othersRead = this.others.length = 0;
  }

  private addPhase(loop: LoopInfo, phase: number, startNs: number, durationNs: number, waitNs: number): void {
    const at = this.addRow();
    const { rows } = this;
    rows[at] = phase;
    rows[at + 1] = startNs;
    rows[at + 2] = durationNs;
    rows[at + 3] = waitNs;
    rows[at + 4] = loop.iteration;
    rows[at + 5] = loop.poolQueued;
    rows[at + 6] = loop.poolRunning;
    rows[at + 7] = loop.pid;
    rows[at + 8] = loop.threadId;
  }

  private addRow(): number {
    const at = this.writeAt;
    if (at === this.rows.length) this.grow();
    this.writeAt += ROW;
    return at;
  }

  private grow(): void {
    const rows = new Float64Array(this.rows.length * 2);
    rows.set(this.rows);
    this.rows = rows;
  }
}
