// Evidence that real programs give only now and then, so it is written out here.
import { expect, test } from 'vitest';
import { mainActivity } from '../lib/analysis/activity';
import { Evidence } from '../lib/analysis/evidence';
import { isStartup } from '../lib/analysis/startup';
import { MS } from './support/run';

test('a second look for a stack does not divide a stall of promise jobs', () => {
  const evidence = new Evidence();
  const still = { inMicrotasks: true, underTicks: false, asyncId: 0, checkpoints: 1, nativeCalls: 1, stack: undefined };
  for (const ms of [21, 31, 41, 51]) {
    evidence.probes.push(
      { ...still, timeNs: ms * MS, lateNs: 5000, movedNs: 5000, jobs: ms * 1000 },
      { ...still, timeNs: ms * MS + 20_000, lateNs: 0, movedNs: 0, jobs: ms * 1000 },
    );
  }
  expect(mainActivity(evidence, 0, 56 * MS, 50 * MS)).toEqual({
    kind: 'promise-starvation',
    fromNs: 0,
    toNs: 56 * MS,
    count: 30_000,
    countedNs: 30 * MS,
  });
});

test.each([
  ['node:internal/modules/cjs/loader', true],
  ['node:internal/bootstrap/realm', true],
  ['node:internal/bootstrap/node', false],
  ['node:internal/bootstrap/web/exposed-window-or-worker', false],
])('in a loop that has never slept, time in %s is start-up: %s', (file, expected) => {
  const stack = [file, '/app/main.js'].map((each) => ({ function: 'get', file: each, line: 1 }));
  const stall = { cause: 'long-callback', stack, phase: 'timers', durationNs: 60 * MS, ongoing: false } as const;
  expect(isStartup({ isFirstStretch: false, idleNs: 0, onlyPolled: false }, stall, [stack])).toBe(expected);
});
