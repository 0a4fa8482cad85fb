import { randomUUID } from 'node:crypto';
import { open, realpath, rename, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { describeFailure, LoopscopeError } from '../errors';
import { holdsSomethingElse } from '../format/foreign-file';

type Fill = (stream: NodeJS.WritableStream) => Promise<void>;

/** Like the trace, what is made from it can be read only by its owner. */
async function fillFile(path: string, flags: string, fill: Fill): Promise<void> {
  const file = await open(path, flags, 0o600);
  const stream = file.createWriteStream({ highWaterMark: 2 ** 22 });
  try {
    await fill(stream);
  } finally {
    stream.destroy();
    await file.close();
  }
}

async function replaceFile(path: string, fill: Fill): Promise<void> {
  const existing = await stat(path).catch(() => undefined);
  // A pipe or a device must stay what it is. Opening a folder fails with the right words.
  if (existing && !existing.isFile()) return fillFile(path, 'w', fill);
  if (existing?.size && !holdsSomethingElse(path))
    throw new LoopscopeError(`${path} is a loopscope trace: choose another name for the output`);

  const target = existing ? await realpath(path) : path;
  const unfinished = join(dirname(target), `.loopscope-${randomUUID()}.part`);
  try {
    await fillFile(unfinished, 'wx', fill);
    await rename(unfinished, target);
  } catch (error) {
    await rm(unfinished, { force: true }).catch(() => {});
    throw error;
  }
}

/** Gives the file its name only once `fill` has written all of it. It never replaces a trace. */
export async function writeWhole(path: string, fill: Fill): Promise<void> {
  try {
    await replaceFile(path, fill);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).errno === undefined) throw error;
    throw new LoopscopeError(`cannot write ${path}: ${describeFailure(error)}`);
  }
}
