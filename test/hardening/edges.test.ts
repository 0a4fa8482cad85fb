// Rare paths through the native code, each of which needs a program of its own.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { evaluate, MS, PRELUDE, project, record, SYSTEM_FAULTS, TEST_ADDON } from '../support/run';
import { eventsOf, reportOf } from '../support/traces';

test('data for a paused socket does not turn the sleep that follows into a stall', async () => {
  // libuv wakes for a descriptor that it has stopped watching, runs nothing, and sleeps again.
  const file = await record(`const net = require('node:net');
    const server = net.createServer((socket) => setTimeout(() => {
      socket._handle.readStop();
      client.write('unread');
      setTimeout(() => process.exit(), 1000);
    }, 20)).listen(0, '127.0.0.1', () => { client = net.connect(server.address().port, '127.0.0.1'); });
    let client;`);
  const [loop] = reportOf(file).loops;
  expect(loop.waitNs).toBeGreaterThan(600 * MS);
});

test.each([false, true])('a program that survives its own process.exit() runs on (portable: %s)', async (portable) => {
  const cwd = project();
  const result = await evaluate(
    `trace({ file: 'a.loopscope', portable: ${portable} });
    process.once('exit', () => { throw new Error('not yet'); });
    setTimeout(() => { try { process.exit(); } catch {} }, 1);
    process.once('beforeExit', () => setTimeout(() => print('ran on'), 5));`,
    { cwd },
  );
  expect(result).toBe('ran on');
  await eventsOf(join(cwd, 'a.loopscope'));
});

// A sanitizer's library has to be the one that is preloaded.
test.skipIf(process.env.LD_PRELOAD)(
  "an exit that runs no listener is safe while the collector holds the pool's mutex",
  async () => {
    const env = { LD_PRELOAD: SYSTEM_FAULTS, COLLECTOR_HOLDS_LOCKS: '1', UV_THREADPOOL_SIZE: '1' };
    const queued = await evaluate(
      `const tracer = trace();
    for (let n = 0; n < 3; n++) require('node:dns').lookup('slow.invalid', () => {});
    setTimeout(() => { print(tracer.pool().queued); process.reallyExit(0); }, 280);`,
      { env },
    );
    expect(queued).toBeGreaterThan(0);
  },
);

test('a worker may end with live tracers from two module registries', async () => {
  const cwd = project({
    'worker.cjs': `${PRELUDE} trace();
      for (const path of Object.keys(require.cache)) delete require.cache[path];
      require('loopscope').trace().on('phase', () => {});`,
  });
  const code = await evaluate("new (require('node:worker_threads').Worker)('./worker.cjs').on('exit', print);", {
    cwd,
  });
  expect(code).toBe(0);
});

test('workers may be terminated while they start and stop tracers', async () => {
  const cwd = project({
    'worker.cjs': `${PRELUDE} trace().stop(); require('node:worker_threads').parentPort.postMessage('ready');
      for (;;) { const tracer = trace({ file: 'a.loopscope', append: true }); tracer.pool(); tracer.stop(); }`,
  });
  const ended = await evaluate(
    `const { Worker } = require('node:worker_threads');
    let started = 0, ended = 0;
    const next = () => {
      if (started++ >= 24) return;
      const worker = new Worker('./worker.cjs');
      worker.on('message', () => setTimeout(() => worker.terminate(), 3)).on('exit', () => { ended++; next(); });
    };
    for (let lane = 0; lane < 3; lane++) next();
    process.on('exit', () => print(ended));`,
    { cwd },
  );
  expect(ended).toBe(24);
});

test('the environment may change while the pool has yet to start', async () => {
  // The C library moves the environment as it grows, and guards no reader against that.
  const size = await evaluate(
    `const tracer = trace();
    for (let index = 0; index < 3000; index++) process.env['VARIABLE_' + index] = 'x';
    process.env.UV_THREADPOOL_SIZE = '7';
    print(tracer.pool().size);`,
  );
  expect(size).toBe(7);
});

test("a child that an addon forks exits at once, and writes nothing to its parent's trace", async () => {
  const cwd = project();
  const codes = await evaluate(
    `const addon = require(${JSON.stringify(TEST_ADDON)});
    const tracer = trace({ file: 'a.loopscope' });
    print([1, 2, 3].map(() => addon.forkAndExit(1500)));`,
    { cwd },
  );
  expect(codes).toEqual([true, true, true]);
  expect(reportOf(join(cwd, 'a.loopscope')).loops).toHaveLength(1);
});

test('a deep stack of inlined functions does not damage the trace', async () => {
  const file = await record(`
    const a = (depth, ms) => b(depth, ms) + 1, b = (depth, ms) => c(depth, ms) + 1, c = (depth, ms) => d(depth, ms) + 1;
    const d = (depth, ms) => e(depth, ms) + 1, e = (depth, ms) => f(depth, ms) + 1;
    const f = (depth, ms) => (depth > 0 ? a(depth - 1, ms) : wait(ms));
    function wait(ms) { spin(ms); return 0; }
    for (const end = Date.now() + 400; Date.now() < end; ) a(100, 0);
    setTimeout(() => a(400, 200), 1);`);
  expect(reportOf(file)).toMatchObject({ damaged: false, lostEvents: 0 });
});

test('tracing goes on after a program has sent itself a signal that it survives', async () => {
  // Node runs its exit callbacks for any such signal that has no listener.
  const file = await record(`process.kill(process.pid, 'SIGWINCH');
    setTimeout(function later() { spin(300); fs.stat('.', () => process.exit()); }, 1);`);
  const { loops, pools } = reportOf(file);
  expect(loops).toMatchObject([{ ended: 'exit' }]);
  expect(pools[0].tasks['fs.stat'].count).toBe(1);
  expect(readFileSync(file, 'latin1')).toContain('later');
});
