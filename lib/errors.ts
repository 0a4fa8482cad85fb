import { getSystemErrorMap } from 'node:util';

/** A mistake in what loopscope was given, or a failure around it. Its message is one line, for users. */
export class LoopscopeError extends Error {
  override readonly name: string = 'LoopscopeError';
}

/** The cause of a failed system call in plain words, from libuv's number or from Node's error. */
export function describeFailure(failure: unknown): string {
  const errno = typeof failure === 'number' ? failure : (failure as NodeJS.ErrnoException | undefined)?.errno;
  const known = errno === undefined ? undefined : getSystemErrorMap().get(errno);
  if (known) return `${known[1]} (${known[0]})`;
  return failure instanceof Error ? failure.message : String(failure);
}
