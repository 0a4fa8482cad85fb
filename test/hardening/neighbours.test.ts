// Other tools that use the inspector, the profiler's signal, the loop's handles or the kernel's ring.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { evaluate, MS, node, PRELUDE, project, ROOT, SYSTEM_FAULTS } from '../support/run';
import { eventsOf, ofType, reportOf } from '../support/traces';

const TRACE = "const tracer = trace({ file: 'a.loopscope', profile: true }); ";
const BLOCK = 'function blocker() { for (const end = Date.now() + 400; Date.now() < end; ); } ';

async function expectBlockerSeen(cwd: string) {
  const stalls = ofType(await eventsOf(join(cwd, 'a.loopscope')), 'stall');
  const stall = stalls.find(({ phase, durationNs }) => phase === 'timers' && durationNs > 390 * MS);
  // On a machine with no core to spare, the stall is rightly the machine's.
  expect(stall.culprit?.function ?? stall.cause).toMatch(/^(blocker|descheduled)$/);
}

const namesIn = (profile) => profile.nodes.map((each) => each.callFrame.functionName);

test('--inspect, with a debugger that pauses the program and profiles it', async () => {
  const cwd = project({
    'main.cjs': `${PRELUDE} ${TRACE} ${BLOCK}
      const session = new (require('node:inspector').Session)();
      session.connect();
      let pauses = 0;
      session.on('Debugger.paused', () => { pauses++; spin(60); session.post('Debugger.resume'); });
      for (const method of ['Debugger.enable', 'Profiler.enable', 'Profiler.start']) session.post(method);
      setImmediate(() => { debugger; setTimeout(() => {
        blocker();
        setImmediate(() => session.post('Profiler.stop', (error, { profile }) => print({ pauses, profile })));
      }, 20); });`,
  });
  const { code, stdout, stderr } = await node(['--inspect=127.0.0.1:0', 'main.cjs'], { cwd });
  expect(code, stderr).toBe(0);
  const { pauses, profile } = JSON.parse(stdout);
  expect(pauses).toBe(1);
  expect(namesIn(profile)).toContain('blocker');
  await expectBlockerSeen(cwd);
});

test('--cpu-prof, which goes on sampling after the tracer has stopped', async () => {
  const cwd = project();
  await evaluate(
    `${TRACE} ${BLOCK} function later() { for (const end = Date.now() + 200; Date.now() < end; ); }
    setTimeout(() => { blocker(); setImmediate(() => tracer.stop().then(later).then(() => print(0))); }, 20);`,
    { cwd, flags: ['--cpu-prof', '--cpu-prof-name=a.cpuprofile'] },
  );
  const profile = JSON.parse(readFileSync(join(cwd, 'a.cpuprofile'), 'utf8'));
  expect(namesIn(profile)).toEqual(expect.arrayContaining(['blocker', 'later']));
  await expectBlockerSeen(cwd);
});

test.each(['before', 'after'])('@datadog/native-metrics, started %s the tracer', async (order) => {
  const cwd = project();
  const start = `const metrics = require(${JSON.stringify(join(ROOT, 'node_modules/@datadog/native-metrics'))}); metrics.start(); `;
  const { count, max } = await evaluate(
    `${order === 'before' ? start + TRACE : TRACE + start} ${BLOCK}
    setTimeout(() => { blocker(); setTimeout(() => { print(metrics.stats().eventLoop); metrics.stop(); }, 20); }, 20);`,
    { cwd },
  );
  expect(count).toBeGreaterThan(0);
  expect(max).toBeGreaterThan(390 * MS);
  await expectBlockerSeen(cwd);
});

test('io_uring, whose operations are not pool tasks', async () => {
  const cwd = project();
  const { sizes, pool } = await evaluate(
    `${TRACE} ${BLOCK} (async () => {
      fs.writeFileSync('data', 'x'.repeat(1000));
      const sizes = new Set();
      for (let count = 0; count < 50; count++) {
        sizes.add((await fs.promises.readFile('data')).length);
        await fs.promises.access('data');
      }
      setTimeout(blocker, 20);
      print({ sizes: [...sizes], pool: tracer.capabilities.pool });
    })();`,
    { cwd, env: { UV_USE_IO_URING: '1' } },
  );
  expect(sizes).toEqual([1000]);
  expect(pool).toMatchObject({ exact: false, reason: expect.stringContaining('io_uring') });
  // libuv never sends access() to the ring.
  expect(reportOf(join(cwd, 'a.loopscope')).pools[0].tasks['fs.access'].count).toBe(50);
  await expectBlockerSeen(cwd);
});

test('AsyncLocalStorage and promise hooks, through a stall of promise jobs that is being probed', async () => {
  const { lostStores, promises, jobs } = await evaluate(`trace({ stallThresholdMs: 5 });
    const storage = new (require('node:async_hooks').AsyncLocalStorage)();
    let promises = 0, jobs = 0, lostStores = 0;
    require('node:v8').promiseHooks.onInit(() => promises++);
    setTimeout(() => storage.run('store', async () => {
      for (const end = Date.now() + 300; Date.now() < end; jobs++) {
        await Promise.resolve();
        lostStores += storage.getStore() !== 'store';
      }
      print({ lostStores, promises, jobs });
    }), 1);`);
  expect(lostStores).toBe(0);
  expect(promises).toBeGreaterThanOrEqual(jobs);
});

test.each([
  ['before its first poll', 'trace(); turn();'],
  ['later', 'setTimeout(() => { trace(); turn(); }, 5);'],
])('a preloaded library sees every poll of a loop that is traced from %s', async (_when, begin) => {
  const cwd = project({
    'main.cjs': `${PRELUDE} let left = 1000; const turn = () => left-- && setImmediate(turn); ${begin}`,
  });
  const { stderr } = await node(['main.cjs'], { cwd, env: { LD_PRELOAD: SYSTEM_FAULTS, SHOW_POLLS: '1' } });
  expect(stderr).toMatch(/^\.{1000,}$/);
});
