// The timeline and the flame graph, fed with made-up streams that are as untidy as real ones can be.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { PHASES } from '../lib/events';
import { buildFlameGraph } from '../lib/export/flame-graph';
import { StackTable } from '../lib/export/stack-table';
import { drawTimeline } from '../lib/export/timeline/draw';

const MS = 1e6;
const [TIMERS, POLL, CHECK] = (['timers', 'poll', 'check'] as const).map((phase) => PHASES.indexOf(phase));
const SETTINGS = { seed: 20, numRuns: 150 };
const STAT = { kind: 'fs', name: 'fs.stat' };

const stackOf = (names: string[]) => names.map((name) => ({ function: name, file: '/app.js', line: 1 })).reverse();
const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);

/** A source whose reads call `feed` with an observer and a maker of stream infos. */
function sourceOf(feed, range = { fromNs: 0, toNs: 1e12 }) {
  const info = (more = {}) => ({
    pid: 7,
    process: 1n,
    threadId: 0,
    startNs: 0,
    endNs: 1e9,
    ended: 'exit',
    iteration: 1,
    poolQueued: -1,
    ...more,
  });
  return {
    range,
    pids: [7],
    *read(observer) {
      feed(observer, info);
      yield 1;
    },
  };
}

function finish(steps) {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

/** Draws, and fails if any track's slices go back in time or are left open. */
function draw(source, maxSlices = Infinity) {
  const drawn = { slices: [], instants: [], counters: {}, pids: [], notes: [] };
  let open = 0;
  const writer = {
    pool: 'flows' as const,
    process: (pid) => drawn.pids.push(pid),
    counter: (_pid, _id, name) => {
      drawn.counters[name] = [];
      return (timeNs, value) => drawn.counters[name].push([timeNs, value]);
    },
    track({ name: track }) {
      const stack = [];
      let lastNs = 0;
      const advance = (timeNs) => {
        if (!Number.isInteger(timeNs) || timeNs < lastNs) expect.fail(`${track} goes from ${lastNs} to ${timeNs}`);
        lastNs = timeNs;
        return timeNs;
      };
      return {
        begin(label, timeNs, details) {
          const path = [...stack.map(({ name }) => name), label.name].join(' > ');
          stack.push({ ...label, track, path, details, depth: stack.length, startNs: advance(timeNs) });
          drawn.slices.push(stack.at(-1));
          open++;
        },
        end(timeNs) {
          stack.pop().endNs = advance(timeNs);
          open--;
        },
        instant: (label, timeNs) => drawn.instants.push({ ...label, timeNs }),
      };
    },
  };
  drawn.notes = finish(drawTimeline(source, writer, maxSlices)).omissions;
  expect(open).toBe(0);
  for (const readings of Object.values<number[][]>(drawn.counters)) readings.sort(([left], [right]) => left - right);
  return drawn;
}

/** Phases come first, and everything that happened in them afterwards. */
function loopSource({ phases, samples = [], pauses = [], drains = [] }) {
  return sourceOf((observer, info) => {
    const stream = info({ endNs: sum(phases.map(([, busyNs, waitNs = 0]) => busyNs + waitNs)) });
    const loop = observer.loop(stream);
    let startNs = 0;
    for (const [phase, busyNs, waitNs = 0] of phases) {
      loop.phase?.(phase, startNs, busyNs + waitNs, waitNs);
      startNs += busyNs + waitNs;
    }
    for (const [timeNs, names] of samples) loop.sample?.(timeNs, 10 * MS, stackOf(names));
    for (const [startNs, durationNs] of pauses) loop.gc?.({ kind: 'minor', startNs, durationNs });
    for (const [startNs, durationNs] of drains) loop.microtasks?.({ queue: 'promise', startNs, durationNs });
    loop.end?.();
  });
}

const length = fc.oneof(fc.constant(0), fc.nat(2000), fc.nat(40 * MS));
const inOrder = (second) =>
  fc
    .array(fc.tuple(fc.nat(200 * MS), second), { maxLength: 25, size: 'max' })
    .map((list) => list.sort(([left], [right]) => left - right));
const anyLoop = fc.record({
  phases: fc.array(
    fc.oneof(fc.tuple(fc.constantFrom(TIMERS, CHECK), length), fc.tuple(fc.constant(POLL), length, length)),
    { maxLength: 40, size: 'max' },
  ),
  samples: inOrder(fc.array(fc.constantFrom('a', 'b', 'c'), { minLength: 1, maxLength: 4 })),
  pauses: inOrder(length),
  drains: inOrder(length),
});

describe('a loop', () => {
  test('has every phase exactly, and all else nested in the working part of one', () => {
    fc.assert(
      fc.property(anyLoop, (loop) => {
        const { slices } = draw(loopSource(loop));
        expect(
          slices.filter(({ depth }) => depth === 0).map(({ name, startNs, endNs }) => [name, endNs - startNs]),
        ).toEqual(loop.phases.map(([phase, busyNs, waitNs = 0]) => [PHASES[phase], busyNs + waitNs]));
        expect(slices.filter(({ path }) => /(waiting|GC \(minor\)) > /.test(path))).toEqual([]);
      }),
      SETTINGS,
    );
  });

  test('has a flame graph that adds up to its busy time', () => {
    fc.assert(
      fc.property(anyLoop, (loop) => {
        const stacks = [...finish(buildFlameGraph(loopSource(loop))).loops[0].stacks()];
        expect(stacks.filter(({ selfNs }) => !Number.isInteger(selfNs) || selfNs <= 0)).toEqual([]);
        for (const phase of [TIMERS, POLL, CHECK]) {
          expect(sum(stacks.filter(({ path }) => path[0] === phase).map(({ selfNs }) => selfNs))).toBe(
            sum(loop.phases.filter(([own]) => own === phase).map(([, busyNs]) => busyNs)),
          );
        }
      }),
      SETTINGS,
    );
  });

  test('joins samples into frames, under their drain and over a pause', () => {
    const samples = [
      [6, ['a', 'b']],
      [16, ['a', 'c']],
      [46, ['a', 'c']],
      [56, ['d']],
    ].map(([ms, names]) => [Number(ms) * MS, names]);
    const { slices } = draw(
      loopSource({ phases: [[TIMERS, 100 * MS]], samples, pauses: [[20 * MS, 20 * MS]], drains: [[50 * MS, 10 * MS]] }),
    );
    expect(slices.map(({ path, startNs, endNs }) => [path, startNs / MS, endNs / MS])).toEqual([
      ['timers', 0, 100],
      ['timers > a', 0, 50],
      ['timers > a > b', 0, 11],
      ['timers > a > c', 11, 50],
      ['timers > a > c > GC (minor)', 20, 40],
      ['timers > promise queue', 50, 60],
      ['timers > promise queue > d', 50, 60],
    ]);
  });

  test('keeps the frames on both sides of missed samples open, and no stack deeper than viewers allow', () => {
    const deep = Array.from({ length: 255 }, (_, index) => `f${index}`);
    const samples = [
      [5 * MS, ['a', 'b']],
      [55 * MS, ['a', 'c']],
      [95 * MS, deep],
    ];
    const { slices } = draw(loopSource({ phases: [[TIMERS, 100 * MS]], samples }));
    expect(slices.slice(1, 4).map(({ name, startNs, endNs }) => [name, startNs / MS, endNs / MS])).toEqual([
      ['a', 0, 60],
      ['b', 0, 10],
      ['c', 50, 60],
    ]);
    expect(slices.at(-1)).toMatchObject({ name: 'f239', startNs: 90 * MS });
  });

  test('with more drains than the lookahead holds, still finds the phase of a late sample', () => {
    const [chunks, drainsEach] = [24, 100_000];
    const source = {
      ...sourceOf(() => {}),
      *read(observer) {
        const loop = observer.loop({
          pid: 7,
          process: 1n,
          threadId: 0,
          startNs: 0,
          endNs: chunks * 10 * MS,
          poolQueued: -1,
        });
        for (let chunk = 0; chunk < chunks; chunk++) {
          const startNs = chunk * 10 * MS;
          loop.phase?.(CHECK, startNs, 10 * MS, 0);
          for (let drain = 0; drain < drainsEach; drain++)
            loop.microtasks?.({ queue: 'promise', startNs: startNs + drain, durationNs: 1 });
          if (chunk >= 10) loop.sample?.(startNs - 95 * MS, 10 * MS, stackOf(['a']));
          yield (chunk + 1) / chunks;
        }
        loop.end?.();
      },
    };
    const { slices, notes } = draw(source, 1000);
    expect(slices.filter(({ path }) => path === 'check > a')).toHaveLength(chunks - 10);
    expect(notes[0]).toContain('left out 2,400,000 GC pauses and drains');
  });

  test('cuts a sample to a short phase, but gives it its whole weight in the flame graph', () => {
    const phases = Array.from({ length: 4000 }, (_, index) => [index % 2 ? CHECK : POLL, 10_000]);
    const source = loopSource({ phases, samples: [[15_000, ['a']]], pauses: [[29_990, 5000]] });
    expect(draw(source).slices.filter(({ depth }) => depth > 0)).toMatchObject([
      { path: 'check > a', startNs: 10_000, endNs: 20_000 },
      { path: 'check > GC (minor)', startNs: 30_000, endNs: 34_990 },
    ]);
    const { frames, loops } = finish(buildFlameGraph(source));
    const sampled = [...loops[0].stacks()].find(({ path }) => frames[path.at(-1)].function === 'a');
    expect(sampled).toMatchObject({ path: [CHECK, expect.anything()], selfNs: 10 * MS });
  });

  test('is thinned to the limit whatever its shape, and no time goes missing', () => {
    fc.assert(
      fc.property(fc.array(fc.tuple(length, length), { minLength: 1, maxLength: 7 }), (shapes) => {
        const phases = Array.from({ length: 6000 }, (_, index) => [POLL, ...shapes[index % shapes.length]]);
        const totalNs = sum(phases.map(([, busyNs, waitNs]) => busyNs + waitNs));
        const samples = Array.from({ length: Math.min(3000, totalNs / (10 * MS)) }, (_, index) => [
          index * 10 * MS,
          [`f${index % 3}`, 'g'],
        ]);
        const { slices, notes } = draw(loopSource({ phases, samples }), 1000);
        expect(slices.length).toBeLessThanOrEqual(1000);
        const top = slices.filter(({ depth }) => depth === 0);
        expect(sum(top.map(({ details }) => details.phases ?? 1))).toBe(phases.length);
        expect(sum(top.map(({ startNs, endNs }) => endNs - startNs))).toBe(totalNs);
        expect(notes[0]).toContain('thinned');
      }),
      { ...SETTINGS, numRuns: 40 },
    );
  });

  test('gets a process of its own when another had its pid', () => {
    const source = sourceOf((observer, info) => {
      for (const process of [1n, 2n, 1n]) observer.loop(info({ process })).end?.();
    });
    expect(new Set(draw(source).pids).size).toBe(2);
  });

  test('with more stacks than the table holds, keeps their outer frames and says so', () => {
    const table = new StackTable();
    const nodes = Array.from({ length: 50_001 }, (_, index) => table.nodeOf(stackOf(['main', `f${index}`])));
    expect([table.pathOf(nodes[0]), table.pathOf(nodes.at(-1))]).toEqual([[0, 1], [0]]);
    expect(table.notes()).toHaveLength(1);
  });
});

describe('a pool', () => {
  const task = (submitNs, startNs, durationNs, poolThread, callbackDelayNs = 1) => ({
    name: STAT,
    threadId: 0,
    flags: 0,
    waitNs: startNs - submitNs,
    startNs,
    durationNs,
    poolThread,
    callbackDelayNs,
  });
  const callbackOf = ({ startNs, durationNs, callbackDelayNs }) => startNs + durationNs + callbackDelayNs;
  const valueAt = (readings, timeNs) => readings.findLast(([atNs]) => atNs <= timeNs)[1];

  /** Three threads serve a queue in bursts, while a fourth is held from beginning to end. */
  function simulate(count: number, burst: number, seed: number) {
    const noise = fc.sample(fc.nat(900), { seed, numRuns: 997 });
    const freeAt = [0, 0, 0];
    const tasks = Array.from({ length: count }, (_, index) => {
      const submitNs = Math.floor(index / burst) * burst * 400 + (index % burst);
      const thread = freeAt.indexOf(Math.min(...freeAt));
      const made = task(
        submitNs,
        Math.max(submitNs, freeAt[thread]),
        noise[index % 997],
        thread,
        noise[index % 991] * 9,
      );
      freeAt[thread] = made.startNs + made.durationNs;
      return made;
    });
    return [...tasks, task(0, 5, Math.max(...freeAt) + 1e4, 3)].sort(
      (left, right) => callbackOf(left) - callbackOf(right),
    );
  }

  const poolSource = (tasks, range = undefined) =>
    sourceOf((observer, info) => {
      const pool = observer.pool?.(info());
      for (const record of tasks) pool?.task(record);
      pool?.end();
    }, range);

  test.each([20, 45_000])('has exact counters and every task, in bursts of %i', (burst) => {
    const tasks = simulate(60_000, burst, burst);
    const { slices, instants, counters } = draw(poolSource(tasks));
    expect([slices.length, instants.length]).toEqual([tasks.length, 2 * tasks.length]);
    expect(sum(slices.map(({ startNs, endNs }) => endNs - startNs))).toBe(
      sum(tasks.map(({ durationNs }) => durationNs)),
    );
    for (const timeNs of fc.sample(fc.nat(callbackOf(tasks.at(-1))), { seed: burst, numRuns: 40 })) {
      const queued = tasks.filter(({ startNs, waitNs }) => startNs - waitNs <= timeNs && timeNs < startNs);
      const running = tasks.filter(({ startNs, durationNs }) => startNs <= timeNs && timeNs < startNs + durationNs);
      expect([valueAt(counters['queued tasks'], timeNs), valueAt(counters['running tasks'], timeNs)]).toEqual([
        queued.length,
        running.length,
      ]);
    }
  });

  test('in a range, counts the tasks that reach into it, and draws nothing outside it', () => {
    const tasks = [task(0, 10, 200, 0), task(1, 210, 200, 0), task(2, 410, 10, 0)];
    const { slices, instants, counters } = draw(poolSource(tasks, { fromNs: 100, toNs: 300 }));
    expect(slices.map(({ startNs, endNs }) => [startNs, endNs])).toEqual([
      [100, 210],
      [210, 300],
    ]);
    expect(instants).toMatchObject([{ name: 'callback fs.stat', timeNs: 211 }]);
    expect(counters['queued tasks']).toEqual([
      [100, 2],
      [210, 1],
    ]);
    expect(counters['running tasks']).toEqual([[100, 1]]);
  });

  test('where tasks were lost, takes its depth from states and phases, and is exact again afterwards', () => {
    const state = (ms, queued) => ({ timeNs: ms * MS, queued, running: Math.min(1, queued), outstanding: [] });
    const source = sourceOf((observer, info) => {
      const pool = observer.pool?.(info());
      pool?.task(task(10 * MS, 20 * MS, 10, 0));
      for (const ms of [100, 200]) pool?.state(state(ms, 0));
      pool?.lost({ count: 9, startNs: 290 * MS, durationNs: 0 });
      pool?.state(state(300, 0));
      pool?.task(task(310 * MS, 320 * MS, 10, 0));
      pool?.state(state(400, 0));
      pool?.end();
      const loop = observer.loop(info({ poolQueued: 9, poolRunning: 1 }));
      for (const ms of [50, 150, 250, 350]) loop.phase?.(CHECK, ms * MS, 10, 0);
      loop.end?.();
    });
    const { counters, instants } = draw(source);
    const queuedAt = (ms) => valueAt(counters['queued tasks'], ms * MS);
    expect([15, 60, 160, 210, 260, 305, 315, 360].map(queuedAt)).toEqual([1, 0, 9, 0, 9, 0, 1, 0]);
    expect(instants.filter(({ category }) => category === 'lost')).toHaveLength(1);
  });
});
