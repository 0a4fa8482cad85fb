import type { StreamInfo } from '../../analysis/observer';
import type { Counter, TimelineWriter, Track, TrackInfo } from './model';

/** One traced process's tracks. */
export class ProcessTracks {
  private readonly counters = new Map<string, Counter>();
  private readonly callTracks = new Map<number, Track>();

  constructor(
    private readonly writer: TimelineWriter,
    private readonly pid: number,
    private readonly newId: (kind?: TrackInfo['kind']) => number,
  ) {}

  add(kind: TrackInfo['kind'], name: string): Track {
    return this.writer.track({ pid: this.pid, id: this.newId(kind), name, kind });
  }

  /** Where a thread's submits and callbacks go. */
  calls(threadId: number): Track {
    const known = this.callTracks.get(threadId);
    if (known) return known;
    const track = this.add('calls', `${threadName(threadId)}: submits and callbacks`);
    this.callTracks.set(threadId, track);
    return track;
  }

  counter(name: string): Counter {
    const counter = this.counters.get(name) ?? this.writer.counter(this.pid, this.newId(), name);
    this.counters.set(name, counter);
    return counter;
  }
}

export function threadName(threadId: number): string {
  if (threadId < 0) return 'untraced threads';
  return threadId === 0 ? 'main thread' : `worker ${threadId}`;
}

/** Numbers processes and tracks. Viewers key on pids, which collide when traces of containers are joined. */
export class Tracks {
  private readonly processes = new Map<bigint, ProcessTracks>();
  private readonly takenIds: Set<number>;
  private readonly usedPids = new Set<number>();
  /** Perfetto lists tracks by their ids. A loop's is as tall as its deepest stack, so loops go below the rest. */
  private readonly lastIds = { loop: 1000, other: 0 };

  constructor(
    private readonly writer: TimelineWriter,
    pids: readonly number[],
  ) {
    this.takenIds = new Set(pids);
  }

  of(info: StreamInfo): ProcessTracks {
    const known = this.processes.get(info.process);
    if (known) return known;
    const pid = this.usedPids.has(info.pid) ? this.newId() : info.pid;
    this.usedPids.add(pid);
    this.writer.process(pid, pid === info.pid ? 'node' : `node (another pid ${info.pid})`);
    const tracks = new ProcessTracks(this.writer, pid, (kind) => this.newId(kind));
    this.processes.set(info.process, tracks);
    return tracks;
  }

  private newId(kind?: TrackInfo['kind']): number {
    const series = kind === 'loop' ? 'loop' : 'other';
    do this.lastIds[series]++;
    while (this.takenIds.has(this.lastIds[series]));
    this.takenIds.add(this.lastIds[series]);
    return this.lastIds[series];
  }
}
