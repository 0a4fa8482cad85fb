import { LoopscopeError } from '../errors';
import type { ChunkHeader } from '../format/chunk';
import { ChunkFile } from '../format/chunk-file';
import { Flag } from '../format/records';
import { formatDuration, MS, parseDuration, SECOND, tryParseDuration } from '../units';
import { EVERYTHING, type Range } from './context';
import type { Observer } from './observer';
import { createPipeline } from './pipeline';

/** A part of a trace. A time is nanoseconds from its start, a duration such as "2.5s", or a mark's name. */
export interface Selection {
  from?: number | string;
  to?: number | string;
  pid?: number;
}

/** A stall's samples can be written this long after it. */
const LATE_EVIDENCE_NS = 0.5 * SECOND;

/** One machine's monotonic clock. */
interface Clock {
  wallOffsetNs: bigint;
  firstNs: bigint;
  lastNs: bigint;
  /** The trace's time 0 on this clock. */
  originNs: bigint;
}

type ChunkRanges = Record<'loop' | 'pool', Range>;

const NOTHING: Range = { fromNs: Infinity, toNs: -Infinity };

const kindOf = (header: ChunkHeader): keyof ChunkRanges => (header.isPool ? 'pool' : 'loop');
const clockKey = (header: ChunkHeader): number | bigint => header.clockId || header.process;
const least = (left: bigint, right: bigint): bigint => (left < right ? left : right);
const most = (left: bigint, right: bigint): bigint => (left > right ? left : right);

/** A trace file, or a part of one. It holds no descriptor between reads, and each read streams. */
export class TraceReader {
  /** Time 0, on the `process.hrtime.bigint()` clock of the first machine in the file. */
  readonly originNs: bigint;
  /** Time 0, in milliseconds since 1970. */
  readonly wallOriginMs: number;
  /** The selected part. */
  readonly range: Range;
  readonly pids: readonly number[];
  /** About how many phases and tasks the selected part has. */
  readonly eventCount: number;
  /** Whether any part of the file has had to be skipped. A read can find more damage. */
  damaged = false;

  private readonly clocks = new Map<number | bigint, Clock>();
  private readonly pid: number | undefined;
  /** Where the file ended when it was opened. What is appended later is not read. */
  private readonly size: number;
  private readonly clip: Range = EVERYTHING;
  /** The chunks to decode, which must hold the whole of any stall that reaches into the range, and any task's submit. */
  private readonly chunkRanges: ChunkRanges = { loop: EVERYTHING, pool: EVERYTHING };

  constructor(
    readonly path: string,
    selection: Selection = {},
  ) {
    const file = new ChunkFile(path);
    try {
      this.size = file.size;
      this.pid = selection.pid;
      const { pids, eventCount } = this.survey(file);
      this.pids = pids;
      this.eventCount = eventCount;
      const clocks = [...this.clocks.values()];
      const wallOriginNs = clocks.map((clock) => clock.firstNs + clock.wallOffsetNs).reduce(least);
      for (const clock of clocks) clock.originNs = wallOriginNs - clock.wallOffsetNs;
      this.originNs = clocks[0].originNs;
      this.wallOriginMs = Number(wallOriginNs) / MS;
      const lengthNs = Number(clocks.map((clock) => clock.lastNs - clock.originNs).reduce(most));
      this.range = { fromNs: 0, toNs: lengthNs };
      if (selection.from === undefined && selection.to === undefined) return;

      this.clip = this.range = this.select(selection, lengthNs);
      const fromNs = { loop: this.range.fromNs, pool: this.range.fromNs };
      this.eventCount = 0;
      for (const header of this.chunksWithin(file, this.range)) {
        const kind = kindOf(header);
        fromNs[kind] = Math.min(fromNs[kind], Number(header.earliestNs - this.originOf(header)));
        this.eventCount += header.events;
      }
      const toNs = this.range.toNs + LATE_EVIDENCE_NS;
      this.chunkRanges = { loop: { fromNs: fromNs.loop, toNs }, pool: { fromNs: fromNs.pool, toNs } };
    } finally {
      file.close();
    }
  }

  /** Feeds the selected part to `observer`. After each chunk it yields the share of the file that is behind it. */
  read(observer: Observer): Generator<number, void> {
    return this.decode(observer, this.clip, this.chunkRanges);
  }

  readAll(observer: Observer): void {
    for (const _progress of this.read(observer));
  }

  private *decode(observer: Observer, clip: Range, chunkRanges: ChunkRanges): Generator<number, void> {
    const decoder = createPipeline(observer, clip);
    const file = new ChunkFile(this.path);
    try {
      for (const header of file.headers()) {
        if (file.offset > this.size) break;
        if (!this.isSelected(header)) continue;
        const isWanted = this.reaches(header, chunkRanges[kindOf(header)]) || (header.flags & Flag.landmarks) !== 0;
        const payload = isWanted ? file.payloadOf(header) : undefined;
        if (payload) decoder.push({ header, payload }, this.originOf(header));
        else if (!isWanted) decoder.skip(header);
        if (isWanted) yield file.offset / this.size;
      }
      decoder.finish();
    } finally {
      this.damaged ||= file.damaged || decoder.damaged;
      file.close();
    }
  }

  private survey(file: ChunkFile): { pids: number[]; eventCount: number } {
    const pids = new Set<number>();
    let eventCount = 0;
    for (const header of file.headers()) {
      const { startNs, endNs } = header;
      const clock = this.clocks.get(clockKey(header)) ?? this.addClock(header);
      clock.firstNs = least(clock.firstNs, startNs);
      clock.lastNs = most(clock.lastNs, endNs);
      pids.add(header.pid);
      if (this.isSelected(header)) eventCount += header.events;
    }
    if (pids.size === 0) throw file.refusal();
    if (this.pid !== undefined && !pids.has(this.pid)) {
      throw new LoopscopeError(`${this.path} has no process ${this.pid}; it has ${[...pids].slice(0, 20).join(', ')}`);
    }
    this.damaged = file.damaged || file.offset < file.size;
    return { pids: [...pids], eventCount };
  }

  /** Machines are aligned by their wall clocks. Where a platform gives no clock id, a like offset means the same machine. */
  private addClock(header: ChunkHeader): Clock {
    const { wallOffsetNs, startNs, endNs } = header;
    const isAlike = (clock: Clock): boolean => Math.abs(Number(clock.wallOffsetNs - wallOffsetNs)) < SECOND;
    const alike = header.clockId === 0 ? [...this.clocks.values()].find(isAlike) : undefined;
    const clock = alike ?? { wallOffsetNs, firstNs: startNs, lastNs: endNs, originNs: 0n };
    this.clocks.set(clockKey(header), clock);
    return clock;
  }

  private select({ from, to }: Selection, lengthNs: number): Range {
    const fromNs = from === undefined ? 0 : this.timeOf(from, 'from', 0);
    const toNs = to === undefined ? lengthNs : Math.min(lengthNs, this.timeOf(to, 'to', fromNs));
    if (fromNs >= lengthNs)
      throw new LoopscopeError(
        `from: ${formatDuration(fromNs)} is past the end of the trace, which lasts ${formatDuration(lengthNs)}`,
      );
    if (toNs <= fromNs)
      throw new LoopscopeError(`the range is empty: it runs from ${formatDuration(fromNs)} to ${formatDuration(toNs)}`);
    return { fromNs, toNs };
  }

  /** Of several marks with one name, the first at or after `afterNs`. */
  private timeOf(time: number | string, what: string, afterNs: number): number {
    if (typeof time === 'number') return time;
    const durationNs = time.trim() === '0' ? 0 : tryParseDuration(time);
    if (durationNs !== undefined) return durationNs;

    const names = new Set<string>();
    let [firstNs, nextNs] = [Infinity, Infinity];
    const mark = ({ name, startNs }: { name: string; startNs: number }): void => {
      if (names.size < 8) names.add(JSON.stringify(name));
      if (name.trim().normalize() !== time.trim().normalize()) return;
      firstNs = Math.min(firstNs, startNs);
      if (startNs > afterNs) nextNs = Math.min(nextNs, startNs);
    };
    for (const _progress of this.decode({ loop: () => ({ mark }) }, EVERYTHING, { loop: NOTHING, pool: NOTHING }));
    if (firstNs < Infinity) return nextNs < Infinity ? nextNs : firstNs;
    if (/^\s*[\d.]/.test(time)) return parseDuration(time, what);
    const known = names.size > 0 ? `its marks include ${[...names].join(', ')}` : 'it has no marks';
    throw new LoopscopeError(
      `${what}: ${JSON.stringify(time)} is neither a time such as 2.5s nor a mark in the trace; ${known}`,
    );
  }

  private *chunksWithin(file: ChunkFile, range: Range): Generator<ChunkHeader> {
    for (const header of file.headers()) {
      if (this.isSelected(header) && this.reaches(header, range)) yield header;
    }
  }

  private isSelected(header: ChunkHeader): boolean {
    return this.pid === undefined || header.pid === this.pid;
  }

  private reaches(header: ChunkHeader, range: Range): boolean {
    const originNs = this.originOf(header);
    return Number(header.endNs - originNs) >= range.fromNs && Number(header.earliestNs - originNs) <= range.toNs;
  }

  private originOf(header: ChunkHeader): bigint {
    return this.clocks.get(clockKey(header))?.originNs ?? this.originNs;
  }
}
