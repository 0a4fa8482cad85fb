import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { evaluate, MS, node, project, ROOT, record, start, until } from './support/run';
import { eventsOf, expectValid, loopscope, ofType, reportOf } from './support/traces';

const CHURN = 'const churn = (left, then) => (left ? setImmediate(churn, left - 1, then) : then());';

test('require and import give the same module', async () => {
  const cwd = project({
    'main.mjs': `import { trace, openTrace } from 'loopscope'; import { createRequire } from 'node:module';
      const required = createRequire(import.meta.url)('loopscope');
      console.log(trace === required.trace && openTrace === required.openTrace);`,
  });
  expect((await node(['main.mjs'], { cwd })).stdout).toBe('true\n');
});

test('listeners and events are typed', async () => {
  const cwd = project({
    'main.mts': `import { trace, openTrace } from 'loopscope';
      await using tracer = trace({ profile: true });
      tracer.on('stall', (stall) => stall.culprit?.line satisfies number | undefined);
      for await (const event of tracer) if (event.type === 'task') event.name satisfies string;
      for await (const event of openTrace('file')) event.pid satisfies number;
      // @ts-expect-error
      tracer.on('phase', (event) => event.cause);
      // @ts-expect-error
      trace({ stallThreshold: 5 });`,
  });
  const flags = [
    '--noEmit',
    '--strict',
    '--module',
    'node20',
    '--target',
    'esnext',
    '--types',
    'node',
    '--typeRoots',
    join(ROOT, 'node_modules/@types'),
  ];
  expect(await node([join(ROOT, 'node_modules/typescript/bin/tsc'), ...flags, 'main.mts'], { cwd })).toMatchObject({
    stdout: '',
    code: 0,
  });
});

test('listeners, an iterator and the file all get the same events', async () => {
  const cwd = project();
  const { heard, iterated } = await evaluate(
    `${CHURN} const tracer = trace({ file: 'trace.loopscope' }), heard = [], iterated = [];
    for (const type of ['phase', 'task', 'mark', 'stall', 'gc']) tracer.on(type, (event) => heard.push(event));
    (async () => { for await (const event of tracer) iterated.push(event); print({ heard, iterated }); })();
    churn(3000, () => fs.stat('.', () => { tracer.mark('ü </script>'); spin(70); setTimeout(() => tracer.stop(), 250); }));`,
    { cwd },
  );
  const recorded = await eventsOf(join(cwd, 'trace.loopscope'));
  for (const type of ['phase', 'task', 'mark', 'stall']) {
    expect(ofType(heard, type).length, type).toBeGreaterThan(0);
    expect(ofType(iterated, type), type).toEqual(ofType(heard, type));
    expect(ofType(recorded, type), type).toMatchObject(ofType(heard, type));
  }
  expect(recorded[0]).toMatchObject({ pid: expect.any(Number), threadId: 0 });
});

test('events arrive while the program runs, even if it then goes quiet', async () => {
  const stall =
    await evaluate(`const tracer = trace({ profile: true }), alive = setTimeout(() => print('never'), 20000);
    tracer.on('stall', (stall) => { if (stall.cause !== 'long-callback' || stall.startup) return; print(stall); clearTimeout(alive); tracer.stop(); });
    setTimeout(() => spin(300), 10);`);
  expect(stall).toMatchObject({ phase: 'timers', culprit: { function: 'spin', line: 1 }, ongoing: false });
});

test('iteration ends when the loop has nothing left to do, and after a break', async () => {
  const seen =
    await evaluate(`const tracer = trace(); setTimeout(() => tracer.mark('first'), 5); setTimeout(() => tracer.mark('last'), 400);
    const marks = async (stopAt) => { const names = []; for await (const event of tracer) { if (event.type === 'mark' && names.push(event.name) === stopAt) break; } return names; };
    Promise.all([marks(1), marks(0)]).then(print);`);
  expect(seen).toEqual([['first'], ['first', 'last']]);
});

test('a listener has everything by the time of the exit event', async () => {
  const source = `const names = []; const tracer = trace().on('mark', ({ name }) => names.push(name));
    process.on('exit', () => print(names)); setImmediate(() => { tracer.mark('late'); process.exit(); });`;
  expect(await evaluate(source)).toEqual(['late']);
});

test('a listener may throw, stop the tracer or ask for stats', async () => {
  const result = await evaluate(`${CHURN} const tracer = trace(), events = [], errors = []; let stopped;
    tracer.on('error', (error) => errors.push(error.message));
    tracer.once('phase', () => { throw new Error('from a listener'); });
    tracer.on('phase', (event) => { if (events.push(event) !== 3) return; tracer.stats(); stopped = tracer.stop().then(() => print({ events, errors, loop: tracer.stats().loops[0] })); });
    (function again() { if (!stopped) setTimeout(again, 5); })();`);
  expect(result.errors).toEqual(['from a listener']);
  expectValid(result.events);
  expect(result.loop.ended).toBe('stop');
  expect(result.events.at(-1).startNs + result.events.at(-1).durationNs).toBe(result.loop.durationNs);
});

test('tracers of one thread stop independently, each with its own threshold', async () => {
  const { early, late } = await evaluate(`const first = trace({ stallThresholdMs: 20 }); let second;
    setTimeout(() => { second = trace({ stallThresholdMs: 400 }); setTimeout(() => { spin(60); setTimeout(async () => {
      await first.stop();
      setTimeout(async () => { spin(450); await second.stop(); print({ early: first.stats(), late: second.stats() }); }, 5);
    }, 5); }, 5); }, 5);`);
  expect(early.loops[0].stalls).toBeGreaterThanOrEqual(1);
  expect(early.loops[0].delay.maxNs).toBeLessThan(450 * MS);
  expect(late.loops[0].stalls).toBe(1);
  expect(late.loops[0].delay.maxNs).toBeGreaterThanOrEqual(450 * MS);
});

test.each([[{}], [{ file: 'trace.loopscope' }], [{ file: '/dev/null' }]])(
  'stats() covers everything since the start, with %j',
  async (options) => {
    const [halfway, final] = await evaluate(`${CHURN} const tracer = trace(${JSON.stringify(options)});
    churn(100000, () => { const halfway = tracer.stats(); fs.stat('.', () => churn(1000, () => tracer.stop().then(() => print([halfway, tracer.stats()])))); });`);
    expect(halfway.loops[0].iterations).toBe(100_000);
    expect(halfway.loops[0].ended).toBeUndefined();
    expect(final).toMatchObject({
      damaged: false,
      lostEvents: 0,
      loops: [{ ended: 'stop' }],
      pools: [{ tasks: { 'fs.stat': { count: 1 } } }],
    });
    expect(final.loops[0].phases.check.count).toBeGreaterThanOrEqual(101_000);
  },
);

test('with microtasks, every drain is timed, inside its phase, and the order is unchanged', async () => {
  const { events, order } =
    await evaluate(`const tracer = trace({ microtasks: true, stallThresholdMs: 5000 }), events = [], order = [];
    for (const type of ['phase', 'microtasks']) tracer.on(type, (event) => events.push(event));
    setTimeout(() => {
      Promise.resolve().then(() => { order.push('promise'); spin(30); });
      process.nextTick((word) => { order.push(word); spin(20); }, 'tick');
      spin(10);
      setImmediate(() => tracer.stop().then(() => print({ events, order })));
    }, 5);`);
  expect(order).toEqual(['tick', 'promise']);
  const timers = events.find((event) => event.phase === 'timers' && event.durationNs >= 60 * MS);
  const [ticks, promises, ...others] = ofType(events, 'microtasks').filter(
    (drain) => drain.startNs > timers.startNs && drain.startNs < timers.startNs + timers.durationNs,
  );
  expect([ticks.queue, promises.queue, others]).toEqual(['nextTick', 'promise', []]);
  expect(ticks.startNs - timers.startNs).toBeGreaterThanOrEqual(10 * MS);
  expect(ticks.durationNs).toBeGreaterThanOrEqual(20 * MS);
  expect(promises.startNs).toBeGreaterThanOrEqual(ticks.startNs + ticks.durationNs);
  expect(promises.durationNs).toBeGreaterThanOrEqual(30 * MS);
});

test.each([
  [{ stallThreshold: 5 }, 'unknown option "stallThreshold"; did you mean "stallThresholdMs"?'],
  [{ fiel: 'x' }, /unknown option "fiel"/],
  [{ stallThresholdMs: '50' }, 'option "stallThresholdMs" must be a number from 1 to 3600000, not "50"'],
  [{ stallThresholdMs: Number.NaN }, /not NaN/],
  [{ profile: 1 }, /must be true or false/],
  [{ file: '' }, /must be a path/],
  [{ keepSeconds: 5 }, /needs a "file"/],
  ['app.loopscope', /takes an object/],
  [{ file: '/no/such/folder/x' }, 'cannot write /no/such/folder/x: no such file or directory (ENOENT)'],
  [{ file: ROOT }, /EISDIR/],
  [{ file: join(ROOT, 'LICENSE'), append: true }, /not a loopscope trace/],
])('trace(%j) throws', (options, message) => {
  expect(() => loopscope.trace(options)).toThrow(message);
});

describe('files', () => {
  const markOnce = (name: string, options = {}) =>
    `const tracer = trace(${JSON.stringify({ file: 'trace.loopscope', ...options })}); tracer.mark('${name}'); print(process.pid);`;
  const marksIn = async (cwd: string) =>
    ofType(await eventsOf(join(cwd, 'trace.loopscope')), 'mark').map(({ name }) => name);

  test('are replaced, unless appended to or in use', async () => {
    const cwd = project({ 'trace.loopscope': 'anything' });
    await evaluate(markOnce('replaced'), { cwd });
    await evaluate(markOnce('first'), { cwd });
    await evaluate(markOnce('appended', { append: true }), { cwd });
    expect(await marksIn(cwd)).toEqual(['first', 'appended']);
    expect(statSync(join(cwd, 'trace.loopscope')).mode & 0o777).toBe(0o600);

    const child = JSON.stringify(`require('loopscope').trace({ file: 'trace.loopscope' }).mark('child')`);
    await evaluate(
      `${markOnce('parent')} trace({ file: 'trace.loopscope' }); tracer.save().then(() => require('node:child_process').execFileSync(process.execPath, ['-e', ${child}]));`,
      { cwd },
    );
    expect(await marksIn(cwd)).toEqual(['parent', 'child']);
  });

  test('take the pid in their name', async () => {
    const cwd = project();
    const pid = await evaluate(markOnce('x', { file: 'app-{pid}.loopscope' }), { cwd });
    expect(reportOf(join(cwd, `app-${pid}.loopscope`)).loops).toMatchObject([{ pid, ended: 'exit' }]);
  });

  test('stop at their size limit, and say so', async () => {
    const cwd = project();
    const message = await evaluate(
      `let message; trace({ file: 'trace.loopscope', maxFileMegabytes: 0.2 }).on('error', (error) => { message = error.message; });
      (function again() { if (message) print(message); else setImmediate(again); })();`,
      { cwd },
    );
    expect(message).toMatch(/reached its limit of 0.2 MB/);
    expect(statSync(join(cwd, 'trace.loopscope')).size).toBeLessThan(201_000);
    expect(reportOf(join(cwd, 'trace.loopscope'))).toMatchObject({ damaged: false, loops: [{ ended: 'budget' }] });
  });

  test('of a flight recorder get the last moments before a stall, a request and the end', async () => {
    const cwd = project();
    const sizes = await evaluate(
      `const tracer = trace({ file: 'trace.loopscope', keepSeconds: 0.6, stallThresholdMs: 300 }), sizes = [];
      const sleep = require('node:timers/promises').setTimeout, size = () => fs.statSync('trace.loopscope').size;
      const idle = async () => { for (let n = 0; n < 50; n++) await sleep(20); };
      (async () => {
        tracer.mark('forgotten'); await idle(); sizes.push(size());
        tracer.mark('before the stall'); spin(400); await idle(); sizes.push(size());
        tracer.mark('forgotten'); await idle();
        tracer.mark('asked'); await tracer.save(); sizes.push(size());
        tracer.mark('at the end'); print(sizes);
      })();`,
      { cwd },
    );
    expect(sizes[0]).toBe(0);
    expect(sizes[1]).toBeGreaterThan(0);
    expect(sizes[2]).toBeGreaterThan(sizes[1]);
    expect(await marksIn(cwd)).toEqual(['before the stall', 'asked', 'at the end']);
    const { findings, lostEvents } = reportOf(join(cwd, 'trace.loopscope'));
    expect(findings[0].maxNs).toBeGreaterThanOrEqual(400 * MS);
    expect(lostEvents).toBeGreaterThan(0);
  });

  test.each([
    ['--keep', '500ms'],
    ['--keep-size', '100kB'],
  ])('of `record %s %s` hold only the end of a run', async (...flags) => {
    const file = await record(
      `const tracer = trace({ stallThresholdMs: 10000 }); let round = 0;
      (function again() {
        for (let count = 0; count < 10; count++) tracer.mark(\`\${round} \${count}\`.padEnd(1000));
        if (round++ < 99) setTimeout(again, 20);
      })();`,
      [...flags, '--stall-threshold', '10s'],
    );
    const rounds = ofType(await eventsOf(file), 'mark').map(({ name }) => Number.parseInt(name, 10));
    expect(rounds[0]).toBeGreaterThan(50);
    expect(rounds.at(-1)).toBe(99);
    expect(statSync(file).size).toBeLessThan(flags[0] === '--keep' ? 400_000 : 110_000);
  });

  test('of a flight recorder can be asked for from outside', async () => {
    const cwd = project({ 'main.cjs': 'setInterval(() => {}, 20); console.log("up")' });
    const env = { LOOPSCOPE_FILE: 'trace.loopscope', LOOPSCOPE_KEEP: '10 s', LOOPSCOPE_STALL_THRESHOLD: '10s' };
    const { child, printed } = start(['--require', 'loopscope/register', 'main.cjs'], { cwd, env });
    await printed(/up/);
    expect(statSync(join(cwd, 'trace.loopscope')).size).toBe(0);
    writeFileSync(join(cwd, 'trace.loopscope.save'), '');
    await until(() => statSync(join(cwd, 'trace.loopscope')).size > 0);
    child.kill();
    expect(reportOf(join(cwd, 'trace.loopscope')).loops).toHaveLength(1);
  });
});

describe('loopscope/register', () => {
  const files = { 'main.cjs': 'setTimeout(() => console.log(process.pid), 1)' };

  test.each([
    [['--require', 'loopscope/register'], {}],
    [['--import', 'loopscope/register'], {}],
    [['--require', 'loopscope/register'], { NODE_OPTIONS: '--require loopscope/register' }],
  ])('records with %j and %j', async (flags, env) => {
    const cwd = project(files);
    const { stdout, stderr } = await node([...flags, 'main.cjs'], { cwd, env });
    expect(stderr).toBe('');
    expect(reportOf(join(cwd, `loopscope-${stdout.trim()}.loopscope`)).loops).toMatchObject([{ ended: 'exit' }]);
  });

  test('never overwrites a file', async () => {
    const cwd = project(files);
    const run = (file: string) =>
      node(['--require', 'loopscope/register', 'main.cjs'], { cwd, env: { LOOPSCOPE_FILE: file } });
    await run('both.loopscope');
    await run('"both.loopscope"\r');
    expect(reportOf(join(cwd, 'both.loopscope')).loops).toHaveLength(2);
    expect(await run('main.cjs')).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('is not a loopscope trace'),
    });
    expect(readFileSync(join(cwd, 'main.cjs'), 'utf8')).toBe(files['main.cjs']);
  });

  test.each([
    [{ LOOPSCOPE_STALL_THRESHOLD: '50' }, 'LOOPSCOPE_STALL_THRESHOLD: "50" needs a unit'],
    [{ LOOPSCOPE_PROFILER: '0' }, 'did you mean LOOPSCOPE_PROFILE?'],
  ])('warns of %j, and lets the program run', async (env, message) => {
    const result = await node(['--require', 'loopscope/register', 'main.cjs'], { cwd: project(files), env });
    expect(result).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^\d+\n$/),
      stderr: expect.stringContaining(message),
    });
  });
});
