import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describeFailure, LoopscopeError } from '../errors';

/** Where a block is in the spool's file. */
export interface SpooledBlock {
  offset: number;
  length: number;
}

/** However the process ends, nothing is left behind. */
function openNameless(): number {
  const path = join(tmpdir(), `loopscope-${randomUUID()}`);
  const fd = openSync(path, 'ax+', 0o600);
  unlinkSync(path);
  return fd;
}

/** A temporary file, for output that is made interleaved and must be written one part after another. */
export class Spool {
  private fd: number | undefined;
  private size = 0;

  put(bytes: Uint8Array): SpooledBlock {
    try {
      this.fd ??= openNameless();
      writeFileSync(this.fd, bytes);
    } catch (error) {
      throw new LoopscopeError(`cannot write a temporary file in ${tmpdir()}: ${describeFailure(error)}`);
    }
    this.size += bytes.length;
    return { offset: this.size - bytes.length, length: bytes.length };
  }

  get({ offset, length }: SpooledBlock): Uint8Array {
    const bytes = Buffer.alloc(length);
    if (this.fd !== undefined) readSync(this.fd, bytes, 0, length, offset);
    return bytes;
  }

  remove(): void {
    if (this.fd !== undefined) closeSync(this.fd);
    this.fd = undefined;
  }
}
