import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describeFailure, LoopscopeError } from '../errors';

/** A new folder that only its owner can read. */
export function makeScratchFolder(): string {
  try {
    return mkdtempSync(join(tmpdir(), 'loopscope-'));
  } catch (error) {
    throw new LoopscopeError(`cannot write in ${tmpdir()}: ${describeFailure(error)}`);
  }
}
