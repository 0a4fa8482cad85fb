import { join } from 'node:path';
import { expect, test } from 'vitest';
import { evaluate, MS, node, project, ROOT, record, SYSTEM_FAULTS, TEST_ADDON } from './support/run';
import { eventsOf, ofType, reportOf } from './support/traces';

/** `hold(n)` keeps n threads, or places in the queue, until `release()`. */
const TOOLS = `const addon = require(${JSON.stringify(TEST_ADDON)}); const crypto = require('node:crypto');
  const sleep = require('node:timers/promises').setTimeout;
  const until = async (condition) => { while (!condition()) await sleep(2); };
  require('node:child_process').execSync('mkfifo gate');
  const holding = [];
  const hold = (count) => { for (let n = 0; n < count; n++) holding.push(new Promise((resolve) => fs.open('gate', 'r', resolve))); };
  const release = () => { fs.openSync('gate', 'r+'); return Promise.all(holding); };`;
const COLLECT = `const tracer = trace(), tasks = []; tracer.on('task', (task) => tasks.push(task));`;
const poolFindings = (file: string) => reportOf(file).findings.filter((finding) => finding.holders);

test('all five request types are traced and named', async () => {
  const tasks = await evaluate(`${TOOLS} ${COLLECT}
    const dns = require('node:dns'), done = () => {};
    fs.stat('.', done); fs.promises.readdir('.');
    dns.lookup('localhost', done); dns.lookupService('127.0.0.1', 22, done);
    crypto.pbkdf2('a', 'b', 1, 8, 'sha1', done); crypto.scrypt('a', 'b', 8, done); crypto.randomBytes(8, done);
    crypto.generateKeyPair('ed25519', done);
    require('node:zlib').deflateRaw('', { finishFlush: 4 }, done);
    addon.random(done); addon.sleep(30, false, done);
    require(${JSON.stringify(join(ROOT, 'node_modules/bcrypt'))}).hash('a', '$2b$04$abcdefghijklmnopqrstuu');
    process.once('beforeExit', () => tracer.stop().then(() => print(tasks)));`);
  expect(Object.fromEntries(tasks.map((task) => [task.name, task.kind]))).toEqual({
    'fs.stat': 'fs',
    'fs.scandir': 'fs',
    'dns.lookup': 'dns',
    'dns.lookupService': 'dns',
    'crypto.pbkdf2': 'crypto',
    'crypto.scrypt': 'crypto',
    'crypto.randomBytes': 'crypto',
    'crypto.generateKeyPair': 'crypto',
    'crypto.random': 'crypto',
    zlib: 'zlib',
    'addon.test_addon': 'addon',
    'addon.bcrypt': 'addon',
  });
  for (const task of tasks) {
    expect(task).toMatchObject({
      cancelled: false,
      threadId: 0,
      waitNs: expect.any(Number),
      callbackDelayNs: expect.any(Number),
    });
    expect([0, 1, 2, 3]).toContain(task.poolThread);
  }
});

test('whole-file calls are fs tasks, however many steps this Node takes for them', async () => {
  const tasks = await evaluate(`${COLLECT}
    fs.promises.writeFile('a', 'text').then(() => fs.promises.readFile('a')).then(() => fs.promises.cp('a', 'b'));
    process.once('beforeExit', () => tracer.stop().then(() => print(tasks)));`);
  expect([...new Set(tasks.map(({ kind }) => kind))]).toEqual(['fs']);
  expect(tasks.filter(({ name }) => /^fs\.read(File)?$/.test(name))).not.toEqual([]);
});

test('wait, run and callback delay are told apart', async () => {
  const [first, second] = await evaluate(
    `${TOOLS} ${COLLECT}
    addon.sleep(100, false, () => {});
    addon.sleep(50, false, () => tracer.stop().then(() => print(tasks)));
    while (tracer.pool().queued + tracer.pool().running > 0);
    spin(80);`,
    { env: { UV_THREADPOOL_SIZE: '1' } },
  );
  expect(first.durationNs).toBeGreaterThanOrEqual(100 * MS);
  expect(second.waitNs).toBeGreaterThan(60 * MS);
  expect(second.startNs).toBeGreaterThanOrEqual(first.startNs + first.durationNs);
  expect(second.durationNs).toBeGreaterThanOrEqual(50 * MS);
  expect(second.callbackDelayNs).toBeGreaterThanOrEqual(80 * MS);
  expect(first.callbackDelayNs).toBeGreaterThanOrEqual(130 * MS);
});

test('4 threads held and 12 more jobs are exactly 4 running and 12 queued, then none', async () => {
  const { during, after, depths } = await evaluate(`${TOOLS} ${COLLECT} const depths = [];
    tracer.on('phase', (event) => depths.push([event.poolQueued, event.poolRunning]));
    (async () => {
      hold(4); await until(() => tracer.pool().running === 4);
      hold(12); await sleep(20);
      const during = tracer.pool();
      await release(); await sleep(1);
      const after = tracer.pool();
      await tracer.stop(); print({ during, after, depths });
    })();`);
  expect(during).toEqual({ size: 4, queued: 12, running: 4, peakQueued: 12 });
  expect(after).toEqual({ size: 4, queued: 0, running: 0, peakQueued: 12 });
  expect(depths).toContainEqual([12, 4]);
  expect(depths.at(-1)).toEqual([0, 0]);
});

test('jobs that are outstanding when tracing starts are counted', async () => {
  const { during, after, tasks } = await evaluate(`${TOOLS}
    (async () => {
      hold(16); await sleep(300);
      ${COLLECT}
      const during = tracer.pool();
      await release();
      const after = tracer.pool();
      await tracer.stop(); print({ during, after, tasks });
    })();`);
  expect(during).toMatchObject({ size: 4, queued: 12, running: 4 });
  expect(after).toMatchObject({ queued: 0, running: 0 });
  expect(tasks.map((task) => task.name)).toEqual(Array(16).fill('fs.open'));
  expect(tasks.filter((task) => 'waitNs' in task)).toEqual([]);
  expect(tasks.filter((task) => task.partial)).toHaveLength(4);
});

test('depth stays right when tracing stops and starts again with tasks outstanding', async () => {
  const { during, after } = await evaluate(`${TOOLS}
    (async () => {
      const first = trace(); hold(6); await until(() => first.pool().running === 4); await first.stop();
      hold(3);
      const second = trace(), during = second.pool();
      await release(); print({ during, after: second.pool() });
    })();`);
  expect(during).toMatchObject({ queued: 5, running: 4 });
  expect(after).toMatchObject({ queued: 0, running: 0 });
});

test.each([
  [
    'a size that is set too late',
    `fs.stat('.', () => { process.env.UV_THREADPOOL_SIZE = 64; print(trace().pool().size); });`,
    4,
  ],
  [
    'a size that is set after trace()',
    `const tracer = trace(); process.env.UV_THREADPOOL_SIZE = 8; fs.stat('.', () => { process.env.UV_THREADPOOL_SIZE = 2; print(tracer.pool().size); });`,
    8,
  ],
  [
    'a size of nonsense',
    `process.env.UV_THREADPOOL_SIZE = 'many'; const tracer = trace(); fs.stat('.', () => print(tracer.pool().size));`,
    1,
  ],
])('the size is the real one: %s', async (_name, source, size) => {
  expect(await evaluate(source)).toBe(size);
});

test('an ES module sees its pool', async () => {
  const cwd = project({
    'main.mjs': `import { trace } from 'loopscope'; import { stat } from 'node:fs/promises';
      const tracer = trace(); await stat('.'); console.log(JSON.stringify(tracer.stats().pools[0]));`,
  });
  const pool = JSON.parse((await node(['main.mjs'], { cwd, env: { UV_THREADPOOL_SIZE: '3' } })).stdout);
  expect(pool).toMatchObject({ size: 3, tasks: { 'fs.stat': { count: 1 } } });
});

test('a cancelled task is reported once, and leaves the queue', async () => {
  const { tasks, pool } = await evaluate(`${TOOLS} ${COLLECT}
    (async () => {
      hold(4); await until(() => tracer.pool().running === 4);
      await new Promise((resolve) => addon.sleep(1, true, resolve));
      const pool = tracer.pool();
      await release(); await tracer.stop(); print({ tasks, pool });
    })();`);
  expect(tasks.filter((task) => task.cancelled)).toMatchObject([{ name: 'addon.test_addon', durationNs: 0 }]);
  expect(pool).toMatchObject({ queued: 0, running: 4 });
});

test('every task of every thread is counted once, and no two overlap on a pool thread', async () => {
  const file = await record(`const flood = "for (let n = 0; n < 5000; n++) require('node:fs').access('.', () => {});";
    for (let n = 0; n < 2; n++) new (require('node:worker_threads').Worker)(flood, { eval: true });
    eval(flood);`);
  const tasks = ofType(await eventsOf(file), 'task').filter((task) => task.name === 'fs.access');
  expect([0, 1, 2].map((threadId) => tasks.filter((task) => task.threadId === threadId).length)).toEqual([
    5000, 5000, 5000,
  ]);
  const freeAt = [];
  for (const task of tasks.sort((left, right) => left.startNs - right.startNs)) {
    expect(task.startNs).toBeGreaterThanOrEqual(freeAt[task.poolThread] ?? 0);
    freeAt[task.poolThread] = task.startNs + task.durationNs;
  }
});

test('10,000 compressions at once saturate the pool, and zlib is named', async () => {
  const file = await record(
    `const data = require('node:crypto').randomBytes(500);
    setTimeout(function compressAll() { for (let n = 0; n < 10000; n++) require('node:zlib').deflate(data, { memLevel: 1, windowBits: 9 }, () => {}); }, 10);`,
    [],
    { env: { UV_THREADPOOL_SIZE: '1' } },
  );
  expect(poolFindings(file)[0]).toMatchObject({
    cause: 'pool-saturation',
    culprit: { function: 'compressAll' },
    holders: [{ name: 'zlib' }],
  });
});

test('8 slow lookups are 2 running and 6 queued, explained by the DNS limit', async () => {
  const cwd = project();
  const pool = await evaluate(
    `const tracer = trace({ file: 'trace.loopscope' });
    (function resolveAll() { for (let n = 0; n < 8; n++) require('node:dns').lookup('slow.invalid', () => {}); })();
    (function look() { if (tracer.pool().running < 2) setTimeout(look, 2); else print(tracer.pool()); })();`,
    { cwd, env: { LD_PRELOAD: SYSTEM_FAULTS } },
  );
  expect(pool).toMatchObject({ size: 4, running: 2, queued: 6 });
  const [finding, ...others] = poolFindings(join(cwd, 'trace.loopscope'));
  expect(others).toEqual([]);
  expect(finding).toMatchObject({
    cause: 'dns-limit',
    culprit: { function: 'resolveAll' },
    waiters: [{ name: 'dns.lookup', count: 6 }],
  });
  expect(finding.advice).toContain('UV_THREADPOOL_SIZE=16');
});

test('the DNS limit is found among more quick tasks than are examined at a time', async () => {
  const file = await record(
    `let left = 2 * 12;
    for (let lane = 0; lane < 8; lane++) (function again() { if (left > 0) fs.access('.', again); })();
    (function resolveAll() { for (let n = 0; n < 12; n++) require('node:dns').lookup('slow.invalid', () => left -= 2); })();`,
    [],
    { env: { LD_PRELOAD: SYSTEM_FAULTS } },
  );
  const findings = poolFindings(file).filter(({ waiters }) => waiters.some(({ name }) => name === 'dns.lookup'));
  expect(findings).toMatchObject([{ cause: 'dns-limit', count: 1, culprit: { function: 'resolveAll' } }]);
});

// A read of the gate waits until its one writer has gone.
const SLOW_READS = `const writer = fs.openSync('gate', 'r+'); setTimeout(fs.closeSync, 500, writer);`;

test.each([
  ['fs.readFile', `${SLOW_READS} const one = () => fs.readFile('gate', () => {});`],
  ['fs.promises.readFile', `${SLOW_READS} const one = () => fs.promises.readFile('gate');`],
  [
    'zlib.brotliCompress',
    `const text = JSON.stringify(Array.from({ length: 9000 }, (_, id) => ({ id, name: 'n' + id * 7919 })));
    const zlib = require('node:zlib'), one = () => zlib.brotliCompress(text, () => {});`,
  ],
])('the caller of %s is blamed for the later steps that Node submits', async (_name, source) => {
  const file = await record(`${TOOLS} ${source}
    setTimeout(() => { for (let n = 0; n < 4; n++) one(); setTimeout(fs.stat, 40, '.', () => {}); }, 10);`);
  expect(poolFindings(file)).toMatchObject([{ culprit: { function: 'one' }, waiters: [{ name: 'fs.stat' }] }]);
});

test('a task is not blamed for what its callback goes on to start', async () => {
  const file = await record(`${TOOLS} setTimeout(() => fs.closeSync(fs.openSync('gate', 'r+')), 400);
    function serve() { fs.createReadStream('gate'); }
    setTimeout(function innocent() { for (let n = 0; n < 4; n++) fs.stat('.', serve); }, 10);
    setTimeout(fs.stat, 100, '.', () => {});`);
  const [finding] = poolFindings(file);
  expect(finding.holders[0].name).toBe('fs.open');
  expect([undefined, 'serve']).toContain(finding.culprit?.function);
});

test('the holders are blamed, not those kept waiting, even for tasks of one name', async () => {
  const file = await record(`${TOOLS}
    function quickKey() { crypto.pbkdf2('a', 'b', 1, 8, 'sha1', () => {}); fs.stat('.', () => {}); }
    function slowKey() { return require('node:util').promisify(crypto.pbkdf2)('a', 'b', 400000, 32, 'sha256'); }
    const chatter = setInterval(quickKey, 2);
    setTimeout(() => Promise.all(Array.from({ length: 12 }, slowKey)).then(() => clearInterval(chatter)), 400);`);
  const [finding] = poolFindings(file);
  expect(finding).toMatchObject({ cause: 'pool-saturation', culprit: { function: 'slowKey' } });
  expect(finding.holders[0].name).toBe('crypto.pbkdf2');
  expect(finding.waiters.map(({ name }) => name)).toContain('fs.stat');
});

test('the replay says when a larger pool would help, and when the cores are the limit', async () => {
  const [waiting] = poolFindings(
    await record(`${TOOLS} for (let n = 0; n < 16; n++) addon.sleep(200, false, () => {});`),
  );
  expect(waiting.limitedByCores).toBe(false);
  const waitsMs = waiting.estimates.map(({ size, waitP99Ns }) => [size, Math.round(waitP99Ns / (200 * MS))]);
  expect(waitsMs).toEqual([
    [4, 3],
    [8, 1],
    [16, 0],
    [32, 0],
  ]);
  expect(waiting.advice).toContain('UV_THREADPOOL_SIZE=16');

  const size = 2 * (await import('node:os')).availableParallelism();
  const source = `${TOOLS} for (let n = 0; n < ${size * 4}; n++) crypto.pbkdf2('a', 'b', 400000, 32, 'sha256', () => {});`;
  const [computing] = poolFindings(await record(source, [], { env: { UV_THREADPOOL_SIZE: String(size) } }));
  expect(computing.limitedByCores).toBe(true);
  expect(computing.advice).toContain('cores');
});

const SLEEPS = `const sleepAll = (count, ms) => Promise.all(Array.from({ length: count }, () => new Promise((done) => addon.sleep(ms, false, done))));
  const traffic = (left) => new Promise((done) => (function next() { left-- ? fs.access('.', next) : done(); })());`;

test('each finding has its own estimates, however many tasks come between them', async () => {
  const size = 2 * (await import('node:os')).availableParallelism();
  const file = await record(
    `${TOOLS} ${SLEEPS} const derive = require('node:util').promisify(crypto.pbkdf2);
    (async () => {
      await Promise.all(Array.from({ length: ${size * 6} }, function hashAll() { return derive('a', 'b', 400000, 32, 'sha256'); }));
      await traffic(40000); await sleep(300); await sleepAll(${size * 4}, 200);
    })();`,
    [],
    { env: { UV_THREADPOOL_SIZE: String(size) } },
  );
  const [computing, waiting] = ['crypto.pbkdf2', 'addon.test_addon'].map((name) =>
    poolFindings(file).find(({ holders }) => holders[0].name === name),
  );
  expect([computing.limitedByCores, waiting.limitedByCores]).toEqual([true, false]);
  for (const { estimates, maxNs } of [computing, waiting]) expect(estimates[0].waitP99Ns / maxNs).toBeCloseTo(1, 0);
});

test('a spell of many batches is one, and its estimate keeps the backlog', async () => {
  const file = await record(`${TOOLS}
    (async function flood() { for (let n = 0; n < 40000; n++) { crypto.pbkdf2('a', 'b', 600, 32, 'sha256', () => {}); if (n % 1000 === 0) await sleep(0); } })();`);
  const [finding, ...others] = poolFindings(file);
  const { durationNs, pools } = reportOf(file);
  expect(others).toEqual([]);
  expect(finding.totalNs).toBeLessThan(durationNs);
  expect(finding.holders[0].count).toBeLessThanOrEqual(40_000);
  expect(finding.estimates[0].waitP99Ns / pools[0].wait.p99Ns).toBeCloseTo(1, 0);
});

test('a culprit that takes over in the middle of a spell is named, however often stats() is called', async () => {
  const cwd = project();
  const live = await evaluate(
    `${TOOLS} const tracer = trace({ file: 'trace.loopscope' }), polling = setInterval(() => tracer.stats(), 70);
    function first() { for (let n = 0; n < 24; n++) addon.sleep(200, false, () => {}); }
    function second() { for (let n = 0; n < 24; n++) addon.sleep(200, false, () => {}); }
    first(); setTimeout(second, 1000);
    setTimeout(() => { clearInterval(polling); tracer.stop().then(() => print(tracer.stats().findings.filter((finding) => finding.holders))); }, 3000);`,
    { cwd },
  );
  const figures = (findings) =>
    findings.map(({ culprit, count, waiters }) => [culprit?.function, count, waiters[0].count]).sort();
  expect(figures(live).map(([name]) => name)).toEqual(['first', 'second']);
  expect(figures(poolFindings(join(cwd, 'trace.loopscope')))).toEqual(figures(live));
});

test('a pool far larger than the cores is saturated though its threads cannot all run', async () => {
  const source = `${TOOLS} setTimeout(function login() { for (let n = 0; n < 400; n++) crypto.pbkdf2('a', 'b', 50000, 32, 'sha256', () => {}); }, 10);`;
  const file = await record(source, [], { env: { UV_THREADPOOL_SIZE: '64' } });
  expect(poolFindings(file)[0]).toMatchObject({ cause: 'pool-saturation', holders: [{ name: 'crypto.pbkdf2' }] });
});

test('a wait is found even if its task runs on through a later spell', async () => {
  const file = await record(`${TOOLS} ${SLEEPS} (async () => {
    const first = sleepAll(4, 600); hold(1); await first; await sleep(200);
    await sleepAll(4, 100); await traffic(40000); await release();
  })();`);
  const finding = poolFindings(file).find(({ waiters }) => waiters.some(({ name }) => name === 'fs.open'));
  expect(finding.maxNs).toBeGreaterThan(500 * MS);
});

test('a range that cuts a spell keeps its culprit, and neither doubles a waiter nor calls it a hang', async () => {
  const file = await record(`${TOOLS} const tracer = trace();
    (function submitAll() { for (let n = 0; n < 16; n++) addon.sleep(300, false, () => {}); })();
    setTimeout(() => tracer.mark('inside'), 750); setTimeout(() => {}, 2000);`);
  const expected = { ongoing: false, culprit: { function: 'submitAll' }, waiters: [{ name: 'addon.test_addon' }] };
  for (const selection of [{ to: 'inside' }, { from: 'inside' }]) {
    const [finding] = reportOf(file, selection).findings.filter(({ holders }) => holders);
    expect(finding).toMatchObject(expected);
    expect(finding.waiters[0].count).toBeLessThanOrEqual(12);
  }
});

test('threads that never come back are a finding, with their tasks', async () => {
  const cwd = project();
  const source = `${TOOLS} const tracer = trace({ file: 'trace.loopscope' }); hold(4); fs.stat('.', () => {});
    setTimeout(() => tracer.stop().then(() => { print(0); release(); }), 400);`;
  await evaluate(source, { cwd });
  const file = join(cwd, 'trace.loopscope');
  expect(ofType(await eventsOf(file), 'task')).toMatchObject(Array(4).fill({ name: 'fs.open', unfinished: true }));
  expect(poolFindings(file)).toMatchObject([
    { ongoing: true, holders: [{ name: 'fs.open', count: 4 }], waiters: [{ name: 'fs.stat' }] },
  ]);
});
