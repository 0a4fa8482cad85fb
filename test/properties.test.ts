import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import { blame, evenly } from '../lib/analysis/culprit';
import { Histogram } from '../lib/analysis/histogram';
import { Periods } from '../lib/report/periods';
import { PoolReplay } from '../lib/report/pool-replay';
import { formatDuration, parseDuration, parseSize } from '../lib/units';
import { record } from './support/run';
import { eventsOf, loopscope, ofType } from './support/traces';

fc.configureGlobal({ seed: 20_270_102, numRuns: 200 });

test('a percentile is within 2% of the exact one, at any scale', () => {
  const durations = fc.array(
    fc.nat(46).chain((bits) => fc.integer({ min: 0, max: 2 ** bits })),
    { minLength: 1 },
  );
  fc.assert(
    fc.property(durations, fc.double({ min: 0.01, max: 1, noNaN: true }), (values, share) => {
      const histogram = new Histogram();
      for (const value of values) histogram.add(value);
      const exact = values.toSorted((left, right) => left - right)[Math.ceil(values.length * share) - 1];
      expect(Math.abs(histogram.percentile(share) - exact)).toBeLessThanOrEqual(exact / 60);
      expect(histogram.maxNs).toBe(Math.max(...values));
    }),
  );
});

test('a duration reads back as it is printed', () => {
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 1e13 }), (ns) => {
      expect(Math.abs(parseDuration(formatDuration(ns), 'time') - ns)).toBeLessThanOrEqual(ns / 190);
    }),
  );
});

test('durations and sizes are taken as people type them', () => {
  const durations = ['100ms', '100 ms', ' 100MS ', '0.1s', '.1 sec', '100000us', '100\u00a0ms', '0s 100ms'];
  expect(new Set(durations.map((text) => parseDuration(text, 'time')))).toEqual(new Set([1e8]));
  expect(['2m', '1m30s', '1 hour'].map((text) => parseDuration(text, 'time') / 1e9)).toEqual([120, 90, 3600]);
  expect(['50MB', '50 m', '1.5gb', '1 KiB'].map((text) => parseSize(text, 'size'))).toEqual([5e7, 5e7, 1.5e9, 1024]);
  for (const text of ['', '100', '-1s', '1,5s', '1e3ms', 'soon', '5 parsecs'])
    expect(() => parseDuration(text, 'time'), text).toThrow(/^time: /);
});

test("a culprit is on the stack in most samples, and is never one of Node's", () => {
  const frame = fc.record({
    function: fc.constantFrom('a', 'b', 'c'),
    file: fc.constantFrom('/app.js', '/node_modules/x.js', 'node:fs', ''),
    line: fc.constant(1),
  });
  fc.assert(
    fc.property(fc.array(fc.array(frame, { maxLength: 4 })), (stacks) => {
      const { culprit } = blame(evenly(stacks), false);
      fc.pre(culprit !== undefined);
      const holding = stacks.filter((stack) =>
        stack.some((each) => each.function === culprit.function && each.file === culprit.file),
      );
      expect(holding.length).toBeGreaterThanOrEqual(stacks.length * 0.45);
      expect(culprit.file).toMatch(/\.js$/);
    }),
  );
});

test('a larger pool never lengthens the wait of tasks that need no core', () => {
  const task = fc.tuple(fc.nat(1e9), fc.nat(1e8)).map(([submitNs, runNs]) => ({
    name: { kind: 'fs', name: 'fs.read' },
    submitNs,
    startNs: 1e10,
    endNs: 1e10 + runNs,
  }));
  fc.assert(
    fc.property(
      fc.array(task, { minLength: 1, maxLength: 60, size: 'max' }),
      fc.integer({ min: 1, max: 8 }),
      (tasks, size) => {
        const replay = new PoolReplay(size, 0);
        replay.add(tasks, { cores: 1, share: 0, peakTasks: tasks.length }, 1);
        const waits = replay.conclude('pool-saturation').estimates.map(({ waitP99Ns }) => waitP99Ns);
        expect(waits).toEqual(waits.toSorted((left, right) => right - left));
      },
    ),
  );
});

let file: string;
let phases: Array<{ phase: string; startNs: number; durationNs: number; waitNs: number }>;
beforeAll(async () => {
  file = await record(`let left = 60;
    (function again() { spin(left % 7 ? 1 : 70); if (left--) setTimeout(() => fs.stat('.', () => setImmediate(again)), left % 10 ? 3 : 130); })();`);
  phases = ofType(await eventsOf(file), 'phase');
});

test('any range of a trace has exactly the time that the whole has there', () => {
  const endNs = phases.at(-1).startNs + phases.at(-1).durationNs;
  const moment = fc.integer({ min: 0, max: 1000 }).map((step) => Math.floor((endNs * step) / 1000));
  fc.assert(
    fc.property(moment, moment, (one, other) => {
      fc.pre(one !== other);
      const [from, to] = [Math.min(one, other), Math.max(one, other)];
      const within = (startNs, durationNs) => Math.max(0, Math.min(to, startNs + durationNs) - Math.max(from, startNs));
      const [loop] = loopscope.openTrace(file, { from, to }).report().loops;
      expect(loop.waitNs).toBe(phases.reduce((sum, { startNs, waitNs }) => sum + within(startNs, waitNs), 0));
      for (const name of ['script', 'timers', 'poll', 'check']) {
        const busyNs = phases
          .filter(({ phase }) => phase === name)
          .reduce((sum, each) => sum + within(each.startNs + each.waitNs, each.durationNs - each.waitNs), 0);
        expect(loop.phases[name]?.totalNs ?? 0, name).toBe(busyNs);
      }
    }),
  );
});

test('periods meet exactly the spans that one of their parts does', () => {
  const span = fc.tuple(fc.nat(200), fc.nat(20)).map(([start, length]) => [start, start + length]);
  fc.assert(
    fc.property(fc.array(span), span, (parts, [from, to]) => {
      const periods = new Periods();
      for (const [start, end] of parts) periods.add(start, end);
      expect(periods.meets(from, to)).toBe(parts.some(([start, end]) => start <= to && end >= from));
    }),
  );
});
