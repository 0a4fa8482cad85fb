// The one decoder: live batches and files both come through here.
import type { Chunk, ChunkHeader } from './chunk';
import { LoopDecoder } from './loop-decoder';
import { MalformedChunk, Payload } from './payload';
import { PoolDecoder } from './pool-decoder';
import { PhaseId } from './records';
import type { LoopInfo, Sinks, StreamInfo } from './streams';
import type { TaskNames } from './task-names';

interface OpenStream {
  decoder: LoopDecoder | PoolDecoder;
  nextSequence: number;
  /** The writer's count of events, as the next chunk should have it. */
  eventsBefore: number;
}

const keyOf = (header: ChunkHeader): string => `${header.process}/${header.stream}`;

export class Decoder {
  /** Set once a chunk has been skipped. */
  damaged = false;
  private readonly streams = new Map<string, OpenStream>();
  private readonly finished = new Set<string>();

  constructor(
    private readonly sinks: Sinks,
    private readonly names: TaskNames,
  ) {}

  /** `originNs` is the time that counts as 0, on the clock of the chunk's own machine. */
  push({ header, payload }: Chunk, originNs: bigint): void {
    const key = keyOf(header);
    if (this.finished.has(key)) return;
    const startNs = Number(header.startNs - originNs);
    const stream = this.streams.get(key) ?? this.open(key, header, startNs);
    if (header.sequence < stream.nextSequence) return; // The same trace, joined to itself.

    const { decoder } = stream;
    const { info, sink } = decoder;
    if (header.sequence > stream.nextSequence) {
      decoder.close(true);
      sink.lost(
        Math.max(1, (header.eventsBefore - stream.eventsBefore) | 0),
        info.endNs,
        Math.max(0, startNs - info.endNs),
      );
      info.endNs = startNs;
    }
    const endNs = Number(header.endNs - originNs);
    try {
      if (payload.length > 0) decoder.decode(new Payload(payload, startNs), endNs);
    } catch (error) {
      if (!(error instanceof MalformedChunk)) throw error;
      this.damaged = true;
      return;
    }
    stream.nextSequence = header.sequence + 1;
    stream.eventsBefore = header.eventsBefore + header.events;
    info.endNs = endNs;
    sink.chunkEnd();
    if (!header.ending) return;
    info.ended = header.ending;
    this.close(key, stream);
  }

  /** Takes note of a chunk that lies outside the range: it may say how its stream ended. */
  skip(header: ChunkHeader): void {
    const key = keyOf(header);
    const stream = this.streams.get(key);
    if (!stream || !header.ending) return;
    stream.decoder.info.ended = header.ending;
    this.close(key, stream);
  }

  /** Reports what is under way, such as a stall that has not ended. More may be pushed later. */
  pause(): void {
    for (const { decoder } of this.streams.values()) decoder.sink.pause();
  }

  /** Ends the streams that had no last chunk. */
  finish(): void {
    for (const [key, stream] of this.streams) {
      stream.decoder.info.ended = 'cut';
      this.close(key, stream);
    }
  }

  private open(key: string, header: ChunkHeader, startNs: number): OpenStream {
    const { pid, process, stallThresholdNs, flags, threadId, sequence, eventsBefore } = header;
    const common: StreamInfo = { pid, process, stallThresholdNs, flags, startNs, endNs: startNs, ended: undefined };
    let decoder: OpenStream['decoder'];
    if (header.isPool) {
      decoder = new PoolDecoder(common, this.sinks.pool(common), this.names);
    } else {
      const open = { phase: PhaseId.unknown, startNs, waitNs: 0 };
      const info: LoopInfo = {
        ...common,
        threadId,
        fromItsStart: eventsBefore === 0,
        iteration: 0,
        poolQueued: -1,
        poolRunning: -1,
        open,
      };
      decoder = new LoopDecoder(info, this.sinks.loop(info));
    }
    const stream = { decoder, nextSequence: sequence, eventsBefore };
    this.streams.set(key, stream);
    return stream;
  }

  private close(key: string, { decoder }: OpenStream): void {
    decoder.close(false);
    decoder.sink.end();
    this.streams.delete(key);
    this.finished.add(key);
  }
}
