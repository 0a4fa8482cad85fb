export const HEADER_BYTES = 96;
export const MAGIC = Buffer.from([0xff, 0x4c, 0x53, 0x43]);
/** Twice what the writer's buffers can hold. */
export const MAX_PAYLOAD_BYTES = 16 * 2 ** 20;

const LEAST_THRESHOLD_US = 1000;

const ENDINGS = [undefined, 'stop', 'exit', 'budget', 'stuck'] as const;
/** `cut` is a stream with no last chunk: its process was killed, or is still running. `stuck` is a detach in a stall. */
export type Ending = 'stop' | 'exit' | 'budget' | 'stuck' | 'cut';

export interface ChunkHeader {
  version: number;
  isPool: boolean;
  ending: Ending | undefined;
  payloadBytes: number;
  payloadChecksum: number;
  /** Random, since pids repeat across machines and containers. */
  process: bigint;
  pid: number;
  threadId: number;
  stream: number;
  sequence: number;
  /** On the writer's monotonic clock. */
  startNs: bigint;
  endNs: bigint;
  /** The first moment that any record of the chunk describes. */
  earliestNs: bigint;
  wallOffsetNs: bigint;
  clockId: number;
  eventsBefore: number;
  events: number;
  stallThresholdNs: number;
  flags: number;
}

export interface Chunk {
  header: ChunkHeader;
  payload: Buffer;
}

export function readHeader(bytes: Buffer, at: number): ChunkHeader {
  const view = new DataView(bytes.buffer, bytes.byteOffset + at, HEADER_BYTES);
  return {
    version: view.getUint16(4, true),
    isPool: view.getUint8(6) === 1,
    ending: ENDINGS[view.getUint8(7)],
    payloadBytes: view.getUint32(8, true),
    payloadChecksum: view.getUint32(12, true),
    process: view.getBigUint64(16, true),
    pid: view.getUint32(24, true),
    threadId: view.getUint32(28, true),
    stream: view.getUint32(32, true),
    sequence: view.getUint32(36, true),
    startNs: view.getBigUint64(40, true),
    endNs: view.getBigUint64(48, true),
    earliestNs: view.getBigUint64(56, true),
    wallOffsetNs: view.getBigInt64(64, true),
    clockId: view.getUint32(72, true),
    eventsBefore: view.getUint32(76, true),
    stallThresholdNs: Math.max(LEAST_THRESHOLD_US, view.getUint32(80, true)) * 1000,
    flags: view.getUint32(84, true),
    events: view.getUint32(88, true),
  };
}

/** The chunks of a live batch, which has come straight from the addon and needs no checking. */
export function* chunksIn(bytes: Buffer): Generator<Chunk> {
  for (let at = 0; at < bytes.length; ) {
    const header = readHeader(bytes, at);
    at += HEADER_BYTES + header.payloadBytes;
    yield { header, payload: bytes.subarray(at - header.payloadBytes, at) };
  }
}

/** Whether these first bytes of a file could be those of a trace. */
export function startsLikeTrace(start: Buffer): boolean {
  return start.subarray(0, MAGIC.length).equals(MAGIC.subarray(0, start.length));
}
