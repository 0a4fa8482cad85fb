import { join } from 'node:path';
import { expect, test } from 'vitest';
import { node, project } from '../support/run';
import { reportOf } from '../support/traces';
import { program, SEED, setting } from './settings';

const ENDINGS = [
  { ending: 'return', code: 0, signal: null },
  { ending: 'exit', code: 3, signal: null },
  { ending: 'exit in a listener', code: 3, signal: null },
  { ending: 'throw', code: 1, signal: null },
  { ending: 'SIGTERM', code: null, signal: 'SIGTERM' },
  { ending: 'SIGKILL', code: null, signal: 'SIGKILL' },
];
const POOL_SIZES = [1, 4, 1024, 2, 4];
const ROUNDS = setting('STRESS_ROUNDS', 240);
const ROUNDS_EACH = Math.min(200, Math.ceil(ROUNDS / ENDINGS.length));

const runs = Array.from({ length: Math.ceil(ROUNDS / ROUNDS_EACH) }, (_, index) => ({
  seed: SEED + index,
  poolSize: POOL_SIZES[index % POOL_SIZES.length],
  ...ENDINGS[index % ENDINGS.length],
}));

test.each(runs)(
  'seed $seed, a pool of $poolSize, ended by $ending',
  { timeout: 120_000 + ROUNDS_EACH * 1000 },
  async ({ seed, poolSize, ending, ...outcome }) => {
    const cwd = project();
    const { stdout, stderr, code, signal } = await node([program('stress.cjs'), `${seed}`, `${ROUNDS_EACH}`, ending], {
      cwd,
      env: { UV_THREADPOOL_SIZE: `${poolSize}` },
    });
    expect({ stdout, code, signal }, stderr).toEqual({ stdout: `${ROUNDS_EACH} rounds\n`, ...outcome });
    expect(stderr).toMatch(ending === 'throw' ? /the planted failure/ : /^$/);
    // A signal may cut the last write short.
    if (!signal) expect(reportOf(join(cwd, 'shared.loopscope'))).toMatchObject({ damaged: false, lostEvents: 0 });
  },
);
