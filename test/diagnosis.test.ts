// Evidence that real programs give only now and then, so it is written out here.
import { expect, test } from 'vitest';
import { mainActivity } from '../lib/analysis/activity';
import { diagnose } from '../lib/analysis/diagnosis';
import { Evidence } from '../lib/analysis/evidence';
import { StackResolver } from '../lib/analysis/stack-resolver';
import { isStartup } from '../lib/analysis/startup';
import { splitTime } from '../lib/analysis/time-split';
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
  expect(isStartup({ isFirstStretch: false, idleNs: 0, otherNs: 0, onlyPolled: false }, stall, [stack], [])).toBe(
    expected,
  );
});

/** Each row is a time, and the totals of running, waiting for a core and sleeping, in milliseconds. */
function withUsage(...rows: number[][]) {
  const evidence = new Evidence();
  for (const row of rows) {
    const [timeNs, runningNs, runnableNs, waitNs] = row.map((ms) => ms * MS);
    evidence.usage.push({ timeNs, runningNs, runnableNs, waitNs, frozenNs: 0 });
  }
  return evidence;
}

test.each([
  ['computing', 'cpuNs', withUsage([0, 0, 0, 0], [1008, 500, 400, 50], [1105, 597, 400, 50])],
  ['blocked', 'blockedNs', withUsage([0, 0, 0, 0], [1008, 500, 400, 50], [1105, 505, 400, 50])],
  [
    'blocked between busy moments',
    'blockedNs',
    withUsage([980, 0, 0, 0], [1002, 10, 10, 0], [1098, 10, 10, 0], [1120, 20, 20, 0]),
  ],
  ['without a core', 'descheduledNs', withUsage([995, 0, 0, 0], [1050, 5, 0, 0], [1098, 5, 0, 0], [1108, 13, 100, 0])],
])('what a crowded machine did around a stall is left out of it: %s', (_name, part, evidence) => {
  expect(splitTime(evidence, 1000 * MS, 1100 * MS, true)[part]).toBeGreaterThan(88 * MS);
});

function diagnoseWith(evidence) {
  const [startNs, endNs] = [0, 100 * MS];
  const split = splitTime(evidence, startNs, endNs, true);
  const stacks = new StackResolver();
  return diagnose({ phase: 'poll', ongoing: false, startNs, endNs, thresholdNs: 50 * MS, split, evidence, stacks });
}

test.each([
  ['with a core', withUsage([0, 0, 0, 0], [100, 100, 0, 0]), 97],
  ['while its helpers take the cores', withUsage([0, 0, 0, 0], [100, 40, 60, 0]), 37],
])('a major pause %s is blamed on what set it off, and not on what ran next', (_name, evidence, runningMs) => {
  evidence.pauses.push({ type: 'gc', kind: 'major', startNs: MS, durationNs: 97 * MS, runningNs: runningMs * MS });
  for (const [ms, name] of [
    [1, 'trigger'],
    [98.5, 'next'],
    [99, 'next'],
  ]) {
    evidence.samples.push({
      timeNs: ms * MS,
      stack: { function: name, file: '/app/main.js', line: 1, column: 1, depth: 1 },
    });
  }
  expect(diagnoseWith(evidence)).toMatchObject({ cause: 'gc', culprit: { function: 'trigger' } });
});

test('a scavenge that waits for its helpers through a whole stall is the cause', () => {
  const evidence = withUsage([0, 0, 0, 0], [100, 5, 0, 0]);
  evidence.pauses.push({ type: 'gc', kind: 'minor', startNs: MS, durationNs: 97 * MS, runningNs: 2 * MS });
  expect(diagnoseWith(evidence).cause).toBe('gc');
});

test('a starving job that only one probe saw is the culprit', () => {
  const evidence = withUsage([0, 0, 0, 0], [100, 100, 0, 0]);
  const queue = {
    function: 'processTicksAndRejections',
    file: 'node:internal/process/task_queues',
    line: 1,
    column: 1,
    depth: 1,
  };
  const job = { function: 'retry', file: '/app/main.js', line: 1, column: 1, depth: 2, caller: queue };
  for (let ms = 5; ms < 100; ms += 10) {
    const counts = { asyncId: ms, jobs: 0, checkpoints: 0, nativeCalls: 0 };
    const stack = ms === 45 ? job : queue;
    evidence.probes.push({ timeNs: ms * MS, lateNs: 1, movedNs: 1, underTicks: true, ...counts, stack });
    evidence.samples.push({ timeNs: ms * MS, stack: queue });
  }
  expect(diagnoseWith(evidence)).toMatchObject({ cause: 'nexttick-starvation', culprit: { function: 'retry' } });
});
