import { closeSync, constants, fstatSync, openSync, readSync } from 'node:fs';
import { crc32 } from 'node:zlib';
import { describeFailure, LoopscopeError } from '../errors';
import { type ChunkHeader, HEADER_BYTES, MAGIC, MAX_PAYLOAD_BYTES, readHeader, startsLikeTrace } from './chunk';
import { FORMAT_VERSION } from './records';

const CHECKSUM_AT = HEADER_BYTES - 4;
const WINDOW_BYTES = 16 * 1024;

/** Finds the chunks of a file, stepping over whatever is not one. Call `close()` when done. */
export class ChunkFile {
  readonly size: number;
  /** Set once any byte has been skipped, or a payload has failed its checksum. */
  damaged = false;
  /** The end of the last whole chunk that `headers()` gave. */
  offset = 0;
  private readonly fd: number;
  private buffer = Buffer.allocUnsafeSlow(WINDOW_BYTES);
  private window = this.buffer.subarray(0, 0);
  private windowAt = 0;

  constructor(readonly path: string) {
    try {
      // Non-blocking, so that opening a pipe cannot hang.
      this.fd = openSync(path, constants.O_RDONLY | (constants.O_NONBLOCK ?? 0));
    } catch (error) {
      throw new LoopscopeError(`cannot read ${path}: ${describeFailure(error)}`);
    }
    const status = fstatSync(this.fd);
    this.size = status.size;
    if (status.isFile()) return;
    this.close();
    throw new LoopscopeError(
      `cannot read ${path}: it is ${status.isDirectory() ? 'a directory' : 'not a regular file'}`,
    );
  }

  close(): void {
    closeSync(this.fd);
  }

  /** A torn chunk at the very end is left unread, with `offset` short of `size`. */
  *headers(from = 0): Generator<ChunkHeader> {
    this.offset = from;
    // A torn chunk's length points into whatever was written next, so the search starts inside it.
    let searchFrom = from;
    // That makes chunks overlap. Were there no end to it, reading them all could take for ever.
    let overlapLeft = 2 * this.size + MAX_PAYLOAD_BYTES;
    for (let at = from; at < this.size; ) {
      const header = this.headerAt(at);
      const end = at + HEADER_BYTES + (header?.payloadBytes ?? 0);
      if (header && end <= this.size) {
        overlapLeft -= Math.max(0, this.offset - at);
        searchFrom = overlapLeft > 0 ? at + 1 : end;
        at = this.offset = end;
        yield header;
        continue;
      }
      at = this.findMagic(searchFrom);
      searchFrom = at + 1;
      if (at < this.size && this.isWholeChunk(at)) this.damaged = true;
    }
  }

  /** The payload of the chunk that `headers()` gave last, valid until the next read. */
  payloadOf(header: ChunkHeader): Buffer | undefined {
    const payload = this.read(this.offset - header.payloadBytes, header.payloadBytes);
    if (crc32(payload) === header.payloadChecksum) return payload;
    this.damaged = true;
    return undefined;
  }

  /** Says why a file has no chunk at all. */
  refusal(): LoopscopeError {
    const start = this.read(0, 6);
    if (start.length === 0) return new LoopscopeError(`${this.path} is empty: nothing was recorded to it`);
    if (start[0] === 0x1f && start[1] === 0x8b)
      return new LoopscopeError(`${this.path} is compressed: gunzip it first`);
    if (!startsLikeTrace(start)) return new LoopscopeError(`${this.path} is not a loopscope trace`);
    if (start.length === 6 && start.readUInt16LE(4) > FORMAT_VERSION) return this.tooNew(start.readUInt16LE(4));
    return new LoopscopeError(`${this.path} is cut short or damaged, and none of it can be read`);
  }

  private tooNew(version: number): LoopscopeError {
    return new LoopscopeError(
      `${this.path} is in a newer format (version ${version}; this loopscope reads ${FORMAT_VERSION}): upgrade loopscope`,
    );
  }

  private isWholeChunk(at: number): boolean {
    const header = this.headerAt(at);
    return header !== undefined && at + HEADER_BYTES + header.payloadBytes <= this.size;
  }

  private headerAt(at: number): ChunkHeader | undefined {
    const bytes = this.read(at, HEADER_BYTES);
    if (bytes.length < HEADER_BYTES || bytes.readInt32LE(0) !== MAGIC.readInt32LE(0)) return undefined;
    if (crc32(bytes.subarray(0, CHECKSUM_AT)) !== bytes.readUInt32LE(CHECKSUM_AT)) return undefined;
    const header = readHeader(bytes, 0);
    if (header.version > FORMAT_VERSION) throw this.tooNew(header.version);
    return header.payloadBytes <= MAX_PAYLOAD_BYTES && header.startNs <= header.endNs ? header : undefined;
  }

  private findMagic(from: number): number {
    for (let at = from; at < this.size; ) {
      if (this.read(at, MAGIC.length).length < MAGIC.length) break; // The file may have shrunk.
      const found = this.window.indexOf(MAGIC, at - this.windowAt);
      if (found >= 0) return this.windowAt + found;
      at = Math.max(at + 1, this.windowAt + this.window.length - MAGIC.length + 1);
    }
    return this.size;
  }

  /** Shorter than `length` at the end of the file. */
  private read(at: number, length: number): Buffer {
    if (at < this.windowAt || at + length > this.windowAt + this.window.length) {
      const wanted = Math.max(length + HEADER_BYTES, WINDOW_BYTES);
      if (wanted > this.buffer.length) this.buffer = Buffer.allocUnsafeSlow(wanted * 2);
      this.window = this.buffer.subarray(0, readSync(this.fd, this.buffer, 0, wanted, at));
      this.windowAt = at;
    }
    return this.window.subarray(at - this.windowAt, at - this.windowAt + length);
  }
}
