// The tracer is a guest: the program must run, sleep and end as it would without it.
import { execFileSync } from 'node:child_process';
import { closeSync, constants, cpSync, openSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { evaluate, node, PRELUDE, project, ROOT, TEST_ADDON } from './support/run';
import { eventsOf, ofType, reportOf } from './support/traces';

const ADDON = `const addon = require(${JSON.stringify(TEST_ADDON)}); `;
const BACK_ENDS = [{ portable: false }, { portable: true }];

/** Threads, descriptors, handles, listeners and loaded addons. */
const FOOTPRINT = `const footprint = () => ({
  threads: fs.readdirSync('/proc/self/task').length,
  descriptors: fs.readdirSync('/proc/self/fd').length,
  resources: process.getActiveResourcesInfo(),
  listeners: process.eventNames().map((name) => [String(name), process.listenerCount(name)]),
  nextTick: String(process.nextTick),
}); `;

test('loading the package starts nothing', async () => {
  const cwd = project({
    'main.cjs': `const fs = require('node:fs'); ${FOOTPRINT}
      const look = () => ({ ...footprint(), handles: process.report.getReport().libuv.length });
      look();
      const before = look();
      require('loopscope');
      const after = look();
      console.log(JSON.stringify({ before, after, maps: fs.readFileSync('/proc/self/maps', 'utf8') }));`,
  });
  const { before, after, maps } = JSON.parse((await node(['main.cjs'], { cwd })).stdout);
  expect(after).toEqual(before);
  expect(maps).not.toMatch(/loopscope[^/]*\.node/);
});

test('a stopped tracer leaves no thread, descriptor or listener', async () => {
  const { before, after } = await evaluate(`${FOOTPRINT}
    const before = footprint();
    trace({ file: 'a.loopscope', profile: true, microtasks: true }).stop().then(function look(tries = 0) {
      const after = { ...footprint(), resources: before.resources };
      if (after.threads > before.threads && tries < 2000) setTimeout(look, 5, tries + 1);
      else print({ before, after });
    });`);
  expect(after).toEqual(before);
});

test('an app that ticks every 100 ms sleeps as much when it is recorded', async () => {
  const ticking = (start: string) =>
    evaluate(`${ADDON} ${start};
      setTimeout(() => {
        let iterations = 0, ticks = 0;
        addon.check(() => (iterations++, ticks < 20));
        const [loop, cpu, began] = [performance.eventLoopUtilization(), process.cpuUsage(), performance.now()];
        const timer = setInterval(() => {
          if (++ticks < 20) return;
          clearInterval(timer);
          setImmediate(() => {}); // Lets the check handle end.
          const { user, system } = process.cpuUsage(cpu);
          const { utilization } = performance.eventLoopUtilization(loop);
          print({ iterations, utilization, cpu: (user + system) / 1000 / (performance.now() - began) });
        }, 100);
      }, 300);`);
  const [untraced, ...traced] = await Promise.all([
    ticking(''),
    ticking("trace({ file: 'a.loopscope' })"),
    ticking("trace({ file: 'a.loopscope', profile: true })"),
  ]);
  // Node itself sometimes wakes a millisecond early. Waking for the collector or the profiler would add 200.
  for (const { iterations, utilization, cpu } of traced) {
    expect(iterations).toBeLessThan(untraced.iterations + 15);
    expect(utilization).toBeLessThan(untraced.utilization + 0.1);
    expect(cpu).toBeLessThan(untraced.cpu + 0.04);
  }
});

describe.each(BACK_ENDS)('with %o', (options) => {
  const TRACE = `const tracer = trace(${JSON.stringify({ ...options, file: 'a.loopscope' })}); `;

  test('a live listener on an idle app neither feeds on itself nor keeps it alive', async () => {
    const polls = await evaluate(`${TRACE}
      let polls = 0;
      tracer.on('phase', (event) => { polls += event.phase === 'poll'; });
      (async () => { for await (const event of tracer); })();
      setTimeout(() => {}, 1500);
      process.on('exit', () => print(polls));`);
    expect(polls).toBeGreaterThan(0);
    expect(polls).toBeLessThan(9);
  });

  test.each([
    ['returning', 'process.exitCode = 3', 'exit'],
    ['process.exit', 'process.exit(4)', 'exit'],
    ['a throw', "throw new Error('planted')", 'exit'],
    ['a rejection', "Promise.reject(new Error('planted'))", 'exit'],
    ['SIGTERM in a blocked loop', "process.kill(process.pid, 'SIGTERM'); for (;;);", 'cut'],
    ['SIGINT', "process.kill(process.pid, 'SIGINT'); setInterval(() => {}, 1000)", 'cut'],
  ])('an exit by %s is the same, and leaves a trace', async (_way, ending, ended) => {
    const cwd = project({
      'start.cjs': `${PRELUDE} ${TRACE} while (fs.statSync('a.loopscope').size === 0);`,
      'main.cjs': `process.on('exit', (code) => console.log('exit', code));
        setTimeout(() => { console.log('last words'); ${ending} }, 10);`,
    });
    const [untraced, traced] = await Promise.all([
      node(['main.cjs'], { cwd }),
      node(['--require', './start.cjs', 'main.cjs'], { cwd }),
    ]);
    expect(untraced.stdout).toContain('last words');
    expect(traced).toEqual(untraced);
    await eventsOf(join(cwd, 'a.loopscope'));
    expect(reportOf(join(cwd, 'a.loopscope'))).toMatchObject({ damaged: false, loops: [{ ended }] });
  });

  test('a nested uv_run, in any phase, neither aborts nor spins', async () => {
    const cwd = project();
    const runs = await evaluate(
      `${ADDON} ${TRACE}
      const runs = {};
      // Waits for a file operation as deasync does.
      const nest = (name, next) => () => {
        let isDone = false;
        addon.sleep(20, false, () => { isDone = true; });
        for (runs[name] = 0; !isDone; runs[name]++) addon.runOnce();
        next();
      };
      const inClose = () => {
        const { port1 } = new MessageChannel();
        port1.on('close', nest('close', () => print(runs))).close();
      };
      const inPoll = () => fs.stat('.', nest('poll', inClose));
      const inPrepare = () => addon.prepare(() => 'prepare' in runs || nest('prepare', inPoll)());
      nest('script', () => setTimeout(nest('timers', () => setImmediate(nest('check', inPrepare))), 1))();`,
      { cwd },
    );
    expect(Object.keys(runs)).toEqual(['script', 'timers', 'check', 'prepare', 'poll', 'close']);
    // Inside an immediate, Node's own idle handle keeps a nested run from sleeping.
    for (const name of ['script', 'timers', 'prepare', 'poll', 'close']) expect(runs[name], name).toBeLessThan(10);
    await eventsOf(join(cwd, 'a.loopscope'));
  });
});

test('200 tracing workers are terminated, with the addon never loaded on the main thread', async () => {
  const cwd = project({
    'worker.cjs': `${PRELUDE} const { parentPort, workerData } = require('node:worker_threads');
      trace({ file: 'a.loopscope', append: true, profile: workerData % 20 === 0, microtasks: workerData % 3 === 0 });
      (function work() { fs.stat('.', work); })();
      parentPort.postMessage('tracing');
      if (workerData % 2) for (;;);`,
  });
  const ended = await evaluate(
    `const { Worker } = require('node:worker_threads');
    let started = 0, ended = 0;
    const next = () => {
      if (started === 200) return;
      const worker = new Worker('./worker.cjs', { workerData: started++ });
      worker.on('message', () => worker.terminate()).on('exit', () => { ended++; next(); });
    };
    for (let lane = 0; lane < 3; lane++) next();
    process.on('exit', () => print(ended));`,
    { cwd },
  );
  expect(ended).toBe(200);
  const { damaged, loops } = reportOf(join(cwd, 'a.loopscope'));
  expect({ damaged, loops: loops.length }).toEqual({ damaged: false, loops: 200 });
});

test('two test files load it, and the runner finds nothing left open', async () => {
  const file = `import { trace } from 'loopscope'; import { stat } from 'node:fs/promises';
    test('traces', async () => {
      const tracer = trace();
      await stat('.');
      expect(tracer.stats().pools[0].tasks['fs.stat'].count).toBeGreaterThan(0);
    });`;
  const cwd = project({ 'a.test.mjs': file, 'b.test.mjs': file });
  const flags = ['--globals', '--pool=vmThreads', '--maxWorkers=1', '--reporter=default', '--reporter=hanging-process'];
  const { code, stdout, stderr } = await node([join(ROOT, 'node_modules/vitest/vitest.mjs'), 'run', ...flags], { cwd });
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout).toMatch(/Tests\s+2 passed/);
});

test('two installed copies share one set of hooks', async () => {
  const cwd = project();
  const addons = process.env.LOOPSCOPE_ADDON_DIR ?? join(ROOT, `prebuilds/${process.platform}-${process.arch}`);
  cpSync(join(ROOT, 'dist'), join(cwd, 'copy/dist'), { recursive: true });
  cpSync(addons, join(cwd, 'copy/addons'), { recursive: true });
  writeFileSync(join(cwd, 'copy/package.json'), '{}');
  await evaluate(
    `trace({ file: 'a.loopscope' });
    process.env.LOOPSCOPE_ADDON_DIR = 'copy/addons';
    require('./copy/dist').trace({ file: 'b.loopscope' });
    let left = 50;
    (function work() { if (left--) fs.access('.', work); else print(true); })();`,
    { cwd },
  );
  const [first, second] = await Promise.all(['a', 'b'].map((name) => eventsOf(join(cwd, `${name}.loopscope`))));
  const polls = (events) => events.filter((event) => event.phase === 'poll').length;
  expect([ofType(first, 'task').length, ofType(second, 'task').length]).toEqual([50, 50]);
  expect(polls(second)).toBe(polls(first));
  expect(polls(first)).toBeLessThan(60);
});

describe('when nothing takes the events, the program runs on in flat memory and the loss is counted', () => {
  /** Makes 30 MB of records, and then 30 MB more. `finish` gets the growth over the second half. */
  const FLOOD = `function flood(tracer, finish) {
    let batches = 0, halfway;
    const memory = () => (gc(), process.memoryUsage.rss());
    (function batch() {
      for (let index = 0; index < 300; index++) tracer.mark(String(index).padEnd(1000, 'x'));
      setTimeout(() => {
        if (batches % 5 === 0) gc(); // Or the allocator keeps the pages of whatever garbage piled up.
        if (++batches === 100) halfway = memory();
        if (batches < 200) batch(); else finish(memory() - halfway);
      }, 6);
    })();
  } `;
  const flags = ['--expose-gc'];
  const FLAT_BYTES = 15e6;

  test('a full disk', async () => {
    const { growth, errors, lost } = await evaluate(
      `${FLOOD} const errors = [];
      const tracer = trace({ file: '/dev/full' }).on('error', (error) => errors.push(error.message));
      flood(tracer, (growth) => print({ growth, errors, lost: tracer.stats().lostEvents }));`,
      { flags },
    );
    expect(errors).toEqual(['cannot write /dev/full: no space left on device (ENOSPC)']);
    expect(growth).toBeLessThan(FLAT_BYTES);
    expect(lost).toBeGreaterThan(50_000);
  });

  test('a pipe that is not read', async () => {
    const cwd = project();
    execFileSync('mkfifo', ['pipe'], { cwd });
    const reader = openSync(join(cwd, 'pipe'), constants.O_RDONLY | constants.O_NONBLOCK);
    const { growth, lost } = await evaluate(
      `${FLOOD} const tracer = trace({ file: 'pipe' });
      flood(tracer, (growth) => print({ growth, lost: tracer.stats().lostEvents }));`,
      { cwd, flags },
    );
    closeSync(reader);
    expect(growth).toBeLessThan(FLAT_BYTES);
    expect(lost).toBeGreaterThan(40_000);
  });

  test('a consumer that stops reading', async () => {
    const { growth, marks, lost } = await evaluate(
      `${FLOOD} const tracer = trace();
      const events = tracer[Symbol.asyncIterator]();
      flood(tracer, async (growth) => {
        await tracer.stop();
        let marks = 0, lost = 0;
        for await (const event of events) { marks += event.type === 'mark'; lost += event.count ?? 0; }
        print({ growth, marks, lost });
      });`,
      { flags },
    );
    expect(growth).toBeLessThan(FLAT_BYTES);
    expect(marks).toBeLessThan(20_000);
    expect(marks + lost).toBeGreaterThanOrEqual(60_000);
  });
});
