import { closeSync, openSync, readSync, statSync } from 'node:fs';
import { MAGIC, startsLikeTrace } from './chunk';

/** True if the path holds something other than a trace, which recording to it would spoil. */
export function holdsSomethingElse(path: string): boolean {
  let fd: number;
  try {
    if (!statSync(path).isFile()) return false;
    fd = openSync(path, 'r');
  } catch {
    return false; // Opening it to write will say what is wrong.
  }
  const start = Buffer.alloc(MAGIC.length);
  const length = readSync(fd, start);
  closeSync(fd);
  return !startsLikeTrace(start.subarray(0, length));
}
