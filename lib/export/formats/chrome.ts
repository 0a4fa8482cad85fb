// Chrome's JSON trace events, in the plain form that both DevTools and Perfetto draw as thread tracks.
import { basename } from 'node:path';
import type { Job } from '../job';
import type { Output } from '../output';
import { exportTimeline } from '../timeline/draw';
import type { Counter, Details, Label, TimelineWriter, Track, TrackInfo } from '../timeline/model';

/**
 * Viewers add `ts` and `dur` as floats, and drop a slice that then overlaps its neighbour by a rounding error.
 * Eighths of a microsecond add exactly, and are whole nanoseconds. DevTools takes a `ts` of 0 for no time at all.
 */
const toMicroseconds = (timeNs: number): number => Math.max(1, Math.round(timeNs / 125)) / 8;

/** DevTools gives a meaning to names such as "Layout" and "Profile", so no text of a user's stands alone. */
function titleOf({ category, name, frame }: Label): string {
  if (frame) return `${name} (${frame.file ? `${basename(frame.file)}:${frame.line}` : 'native'})`;
  return category === 'mark' ? `mark: ${name}` : name;
}

function describe(label: Label, details: Details | undefined): string {
  const { frame } = label;
  const args = JSON.stringify(frame?.file ? { source: `${frame.file}:${frame.line}` } : (details ?? {}));
  return `"cat":"${label.category}","name":${JSON.stringify(titleOf(label))},"args":${args}`;
}

interface OpenSlice {
  ts: number;
  description: string;
  /** Its children that start with it. Of two slices with equal times, viewers take the first for the parent. */
  held: string;
}

class ChromeTrack implements Track {
  private readonly open: OpenSlice[] = [];

  constructor(
    private readonly output: Output,
    private readonly prefix: string,
  ) {}

  begin(label: Label, timeNs: number, details?: Details): void {
    this.open.push({ ts: toMicroseconds(timeNs), description: describe(label, details), held: '' });
  }

  end(timeNs: number): void {
    const { ts, description, held } = this.open.pop() as OpenSlice;
    const text = `${this.prefix},"ph":"X","ts":${ts},"dur":${toMicroseconds(timeNs) - ts},${description}}${held}`;
    const parent = this.open.at(-1);
    if (parent?.ts === ts) parent.held += text;
    else this.output.text(text);
  }

  instant(label: Label, timeNs: number, details?: Details): void {
    this.output.text(`${this.prefix},"ph":"I","s":"t","ts":${toMicroseconds(timeNs)},${describe(label, details)}}`);
  }
}

class ChromeWriter implements TimelineWriter {
  readonly pool = 'tasks';
  private separator = '\n';

  constructor(private readonly output: Output) {}

  /** A process is named before anything else of it is written, so every other event follows a comma. */
  process(pid: number, name: string): void {
    this.metadata(pid, pid, 'process_name', name);
  }

  track({ pid, id, name }: TrackInfo): Track {
    // DevTools does not show which process a thread belongs to.
    this.metadata(pid, id, 'thread_name', `${name} (pid ${pid})`);
    return new ChromeTrack(this.output, `,\n{"pid":${pid},"tid":${id}`);
  }

  counter(pid: number, _id: number, name: string): Counter {
    const prefix = `,\n{"pid":${pid},"tid":${pid},"ph":"C","cat":"pool","name":"pool"`;
    return (timeNs, value) => this.output.text(`${prefix},"ts":${toMicroseconds(timeNs)},"args":{"${name}":${value}}}`);
  }

  private metadata(pid: number, tid: number, kind: string, name: string): void {
    const event = { pid, tid, ph: 'M', ts: 0, cat: '__metadata', name: kind, args: { name } };
    this.output.text(this.separator + JSON.stringify(event));
    this.separator = ',\n';
  }
}

export function* write(job: Job): Generator<number, void> {
  const { output } = job;
  output.text('{"traceEvents":[');
  yield* exportTimeline(job, new ChromeWriter(output));
  output.text('\n]}\n');
}
