import { closeSync, mkdtempSync, openSync, readSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describeFailure, LoopscopeError } from '../errors';

/** Where a block is in the spool's file. */
export interface SpooledBlock {
  offset: number;
  length: number;
}

/** A temporary file, for output that is made interleaved and must be written one part after another. */
export class Spool {
  private file: { folder: string; fd: number } | undefined;
  private size = 0;

  put(bytes: Uint8Array): SpooledBlock {
    try {
      if (!this.file) {
        const folder = mkdtempSync(join(tmpdir(), 'loopscope-'));
        this.file = { folder, fd: openSync(join(folder, 'spool'), 'a+') };
      }
      writeFileSync(this.file.fd, bytes);
    } catch (error) {
      throw new LoopscopeError(`cannot write a temporary file in ${tmpdir()}: ${describeFailure(error)}`);
    }
    this.size += bytes.length;
    return { offset: this.size - bytes.length, length: bytes.length };
  }

  get({ offset, length }: SpooledBlock): Uint8Array {
    const bytes = Buffer.alloc(length);
    if (this.file) readSync(this.file.fd, bytes, 0, length, offset);
    return bytes;
  }

  remove(): void {
    if (!this.file) return;
    closeSync(this.file.fd);
    rmSync(this.file.folder, { recursive: true, force: true });
    this.file = undefined;
  }
}
