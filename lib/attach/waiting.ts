import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

/** Ends early, without an error, if `signal` is aborted. */
export const pause = (ms: number, signal?: AbortSignal): Promise<void> =>
  sleep(ms, undefined, { signal }).catch(() => undefined);

/** Whether `condition` came true in time. It is asked less often as time goes on. */
export async function waitFor(
  condition: () => boolean | Promise<boolean>,
  limitMs: number,
  signal?: AbortSignal,
): Promise<boolean> {
  for (const startMs = performance.now(); !(await condition()); ) {
    const waitedMs = performance.now() - startMs;
    if (waitedMs >= limitMs || signal?.aborted) return false;
    await pause(Math.min(2 + waitedMs / 8, 100), signal);
  }
  return true;
}

/** Node versions differ in how they pad a shorter name of an abstract socket. */
const SOCKET_NAME_BYTES = 107;

/**
 * Runs `job` while no other loopscope command runs one under this name; the kernel frees the name if
 * its holder is killed. That only avoids collisions, so after `limitMs` the job runs anyway.
 */
export async function inTurn<Result>(
  name: string,
  limitMs: number,
  signal: AbortSignal | undefined,
  job: () => Promise<Result>,
): Promise<Result> {
  const lock = createServer((stranger) => stranger.destroy());
  const path = `\0loopscope ${name} `.padEnd(SOCKET_NAME_BYTES, '.');
  const take = (): Promise<boolean> => once(lock.listen(path), 'listening').then(Boolean, () => false);
  await waitFor(take, limitMs, signal);
  try {
    return await job();
  } finally {
    lock.close();
  }
}
