// Faults in other shapes than the example service's. Their work is counted, not timed, so that a
// crowded machine makes them longer and not weaker.
import { cpSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { describe, expect, test } from 'vitest';
import { TraceReader } from '../lib/analysis/trace-reader';
import { CLI, cli, evaluate, MS, PRELUDE, project, ROOT, record, start, until } from './support/run';
import { eventsOf, findingsOf, ofType, reportOf } from './support/traces';

const BURN = (steps = '6e7') =>
  `{ let sum = 0; for (let n = 0; n < ${steps}; n++) sum = (sum * 31 + n) % 65521; globalThis.kept = sum; }`;

async function recordFiles(files: Record<string, string>, args: string[], flags: string[] = []) {
  const cwd = project(files);
  const { code, stderr } = await cli(['record', ...flags, '--', process.execPath, ...args], { cwd });
  expect(code, stderr).toBe(0);
  return { cwd, file: join(cwd, 'trace.loopscope') };
}

/** Name, cause, phase, function, program, and whether it can be named without the profiler. */
const VARIANTS: Array<[string, string, string, string, string, boolean]> = [
  [
    'a loop after an await',
    'long-callback',
    'poll',
    'score',
    `async function score() { await fs.promises.stat('.'); ${BURN()} } later(score);`,
    true,
  ],
  [
    'a slow handler reached from nextTick',
    'long-callback',
    'timers',
    'handle',
    `function handle() ${BURN()} later(() => process.nextTick(handle));`,
    true,
  ],
  [
    'a class method',
    'long-callback',
    'check',
    'render',
    `class Page { render() ${BURN()} } later(() => setImmediate(() => new Page().render()));`,
    true,
  ],
  [
    'a loop that makes garbage',
    'long-callback',
    'timers',
    'churn',
    'function churn() { for (let n = 0; n < 2e7; n++) globalThis.kept = [n, { n }]; } later(churn);',
    true,
  ],
  [
    'a caller of several equal helpers',
    'long-callback',
    'timers',
    'all',
    `${[...'abcde'].map((name) => `function ${name}() ${BURN('2e7')}`).join(' ')} function all() { a(); b(); c(); d(); e(); } later(all);`,
    true,
  ],
  [
    'a script of the vm module',
    'long-callback',
    'timers',
    'runRule',
    `const vm = require('node:vm'); function runRule() { vm.runInThisContext('${BURN()}'); } later(runRule);`,
    true,
  ],
  [
    'a regular expression',
    'long-callback',
    'timers',
    'check',
    `function check() { /^(x+x+)+y$/.test('x'.repeat(25)); } later(check);`,
    true,
  ],
  [
    'JSON.parse of objects',
    'long-callback',
    'timers',
    'load',
    `const text = JSON.stringify(Array.from({ length: 6e5 }, (_, id) => ({ id, tags: ['a', 'b'] }))); function load() { return JSON.parse(text); } function innocent() {} later(() => { load(); innocent(); });`,
    false,
  ],
  [
    'pbkdf2Sync',
    'long-callback',
    'timers',
    'derive',
    `const crypto = require('node:crypto'); function derive() { crypto.pbkdf2Sync('a', 'b', 1e6, 32, 'sha256'); } later(derive);`,
    false,
  ],
  [
    'a backlog of async immediates',
    'many-callbacks',
    'check',
    'job',
    `async function job() { await null; ${BURN('8000')} } later(() => { for (let n = 0; n < 8000; n++) setImmediate(job); });`,
    true,
  ],
  [
    'a backlog of fs callbacks',
    'many-callbacks',
    'poll',
    'onStat',
    `function onStat() ${BURN('4e4')} later(() => { for (let n = 0; n < 1500; n++) fs.access('.', onStat); spin(15); });`,
    true,
  ],
  [
    'a chain of thens',
    'promise-starvation',
    'timers',
    'step',
    'let left = 4e6; function step() { if (Math.random() < left--) Promise.resolve().then(step); } later(step);',
    true,
  ],
  [
    'a bare loop of awaits',
    'promise-starvation',
    'timers',
    'poll',
    'async function poll() { for (let n = 0; n < 4e6; n++) await null; } later(poll);',
    true,
  ],
  [
    'thousands of jobs queued at once',
    'promise-starvation',
    'timers',
    'each',
    `function each() ${BURN('8000')} later(() => { for (let n = 0; n < 8000; n++) Promise.resolve().then(each); });`,
    true,
  ],
  [
    'ticks that do work',
    'nexttick-starvation',
    'check',
    'pump',
    `let left = 8000; function pump() { ${BURN('8000')} if (left--) process.nextTick(pump); } later(() => setImmediate(pump));`,
    true,
  ],
  [
    'ticks that call a helper',
    'nexttick-starvation',
    'timers',
    'crunch',
    `const now = () => Number(process.hrtime.bigint()); let left = 4e4, sum = 0;
    function crunch() { for (let n = 0; n < 2000; n++) sum += Math.sqrt(n); if (now() && left--) process.nextTick(crunch); } later(crunch);`,
    true,
  ],
  [
    'ticks behind a shared wrapper',
    'nexttick-starvation',
    'timers',
    'retry',
    `let left = 8000; function guarded(job) { try { job(); } catch {} }
    function retry() { ${BURN('8000')} if (left--) process.nextTick(guarded, retry); } later(retry);`,
    true,
  ],
  [
    'reads of small files',
    'sync-io',
    'timers',
    'loadTemplates',
    "function loadTemplates() { for (let n = 0; n < 6e4; n++) fs.readFileSync(__filename, 'utf8'); } later(loadTemplates);",
    true,
  ],
  [
    'reads of a cached file',
    'sync-io',
    'timers',
    'loadAll',
    `fs.writeFileSync('data', Buffer.alloc(4e5)); const into = Buffer.alloc(4e5); function loadAll() { const fd = fs.openSync('data'); for (let n = 0; n < 2e4; n++) fs.readSync(fd, into, 0, 4e5, 0); } later(loadAll);`,
    false,
  ],
  [
    'one large read',
    'sync-io',
    'timers',
    'loadBlob',
    "fs.writeFileSync('blob', ''); fs.truncateSync('blob', 4e8); function loadBlob() { fs.readFileSync('blob'); } later(() => { spin(25); loadBlob(); });",
    false,
  ],
  [
    'Atomics.wait',
    'sync-io',
    'timers',
    'nap',
    'function nap() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300); } later(nap);',
    true,
  ],
];

describe.each([
  ['with the profiler', []],
  ['without it', ['--no-profile']],
])('%s', (_mode, flags) => {
  test.each(VARIANTS)('%s', async (_name, cause, phase, name, source, needsNoProfile) => {
    const file = await record(`const later = (work) => setTimeout(work, 60); ${source}`, flags);
    const [finding] = findingsOf(file);
    if (flags.length === 0 || needsNoProfile) {
      expect({ cause: finding?.cause, phase: finding?.phase, name: finding?.culprit?.function }).toEqual({
        cause,
        phase,
        name,
      });
    } else {
      // An interrupt that a native call kept waiting must name no one else.
      expect([undefined, name]).toContain(finding.culprit?.function);
      expect([cause, 'long-callback']).toContain(finding.cause);
    }
  });

  test.each([
    ['tsc-style output', { minify: false }],
    ['a minified bundle', { minify: true, bundle: true }],
  ])('frames follow the source map of %s', async (_name, options) => {
    const cwd = project({
      'src/app.ts': `interface Unused {\n  a: number;\n}\n\nfunction rank(): void ${BURN()}\nsetTimeout(rank, 20);\n`,
    });
    buildSync({
      ...options,
      entryPoints: [join(cwd, 'src/app.ts')],
      outfile: join(cwd, 'out/app.js'),
      sourcemap: true,
      platform: 'node',
    });
    await cli(['record', ...flags, '--', process.execPath, 'out/app.js'], { cwd });
    const { culprit } = findingsOf(join(cwd, 'trace.loopscope'))[0];
    expect(culprit).toMatchObject({ file: join(cwd, 'src/app.ts'), line: 5 });
    if (flags.length === 0) expect(culprit.function).toBe('rank');
  });
});

test('frames follow a map that exists only in memory', async () => {
  const source = `type Secret = 'not in the trace';\n\n\nfunction rank(): void ${BURN()}\nsetTimeout(rank, 100);\n`;
  const { cwd, file } = await recordFiles({ 'app.ts': source }, [
    '--import',
    join(ROOT, 'node_modules/tsx/dist/loader.mjs'),
    'app.ts',
  ]);
  expect(findingsOf(file)).toMatchObject([{ culprit: { function: 'rank', file: join(cwd, 'app.ts'), line: 4 } }]);
});

test("the user's caller is blamed for a dependency, and the dependency when there is no caller", async () => {
  const { cwd, file } = await recordFiles(
    {
      'node_modules/heavy/index.js': `exports.crunch = function crunch() ${BURN()}; exports.start = () => setTimeout(exports.crunch, 400);`,
      'main.mjs': "import heavy from 'heavy';\nsetTimeout(() => heavy.crunch(), 50);\nheavy.start();",
    },
    ['main.mjs'],
  );
  const culprits = findingsOf(file).map(({ culprit }) => culprit);
  expect(culprits).toHaveLength(2);
  expect(culprits).toContainEqual({ function: '(anonymous)', file: join(cwd, 'main.mjs'), line: 2 });
  expect(culprits).toContainEqual({ function: 'crunch', file: join(cwd, 'node_modules/heavy/index.js'), line: 1 });
});

test('a fault in a worker is found there', async () => {
  const { file } = await recordFiles(
    {
      'main.cjs':
        "const worker = new (require('node:worker_threads').Worker)('./worker.cjs'); worker.once('message', () => worker.postMessage(0));",
      'worker.cjs': `const { parentPort } = require('node:worker_threads'); parentPort.once('message', function resize() ${BURN()}); parentPort.postMessage(0);`,
    },
    ['main.cjs'],
  );
  expect(findingsOf(file)).toMatchObject([
    { cause: 'long-callback', phase: 'poll', culprit: { function: 'resize' }, worst: { threadId: 1 } },
  ]);
});

test('a backlog is counted, and one finding gathers its stalls', async () => {
  const file = await record(`function job() ${BURN('1e4')}
    for (let n = 0; n < 5000; n++) job();
    const flood = (left) => { for (let n = 0; n < 10000; n++) setImmediate(job); if (left) setImmediate(() => setTimeout(flood, 50, left - 1)); };
    setTimeout(flood, 20, 2);`);
  const [finding] = findingsOf(file);
  expect(finding).toMatchObject({ cause: 'many-callbacks', count: 3 });
  expect(finding.callbacks).toBeGreaterThan(7000);
  expect(finding.callbacks).toBeLessThan(13_000);
});

test('a deoptimization is not a sample of running time', async () => {
  const source = `function flip(value) { return value + 1; }
    setTimeout(function deoptimize() {
      for (let n = 0; n < 8; n++) {
        const fresh = eval('(' + flip + ')/*' + n + '*/');
        %PrepareFunctionForOptimization(fresh); fresh(1); %OptimizeFunctionOnNextCall(fresh); fresh(1); fresh('text');
      }
      const endMs = Date.now() + 100;
      while (Date.now() < endMs);
    }, 60);`;
  const { file } = await recordFiles({ 'main.cjs': source }, ['--allow-natives-syntax', 'main.cjs']);
  const samples = [];
  new TraceReader(file).readAll({
    loop: () => ({ sample: (timeNs, intervalNs) => samples.push([timeNs, intervalNs]) }),
  });
  const [{ startNs, durationNs }] = ofType(await eventsOf(file), 'stall').filter(({ phase }) => phase === 'timers');
  const within = samples.filter(([timeNs]) => timeNs >= startNs && timeNs <= startNs + durationNs);
  expect(within.length).toBeGreaterThan(0);
  expect(within.reduce((sum, [, intervalNs]) => sum + intervalNs, 0)).toBeLessThan(durationNs + 40 * MS);
});

test("a stall's time is split, and its drains and pauses are in the trace", async () => {
  const source = `setTimeout(async () => { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300); await null; ${BURN()} gc(); }, 20);`;
  const events = await eventsOf((await recordFiles({ 'main.cjs': source }, ['--expose-gc', 'main.cjs'])).file);
  const stall = ofType(events, 'stall').find(({ phase, durationNs }) => phase === 'timers' && durationNs > 300 * MS);
  expect(stall.cpuNs + stall.gcNs + stall.blockedNs + stall.descheduledNs).toBe(stall.durationNs);
  expect(stall.blockedNs).toBeGreaterThan(200 * MS);
  expect(stall.cpuNs).toBeGreaterThan(30 * MS);
  expect(stall.gcNs).toBeGreaterThan(0);
  const inside = events.filter(({ startNs }) => startNs > stall.startNs && startNs < stall.startNs + stall.durationNs);
  expect(ofType(inside, 'gc').map(({ kind }) => kind)).toContain('major');
  expect(ofType(inside, 'microtasks')[0].queue).toBe('promise');
  expect(ofType(inside, 'microtasks')[0].durationNs).toBeGreaterThan(30 * MS);
});

test.each([
  ['CommonJS', 'main.cjs', "require('./heavy.cjs'); setTimeout(() => {}, 50);"],
  ['an ES module', 'main.mjs', "import './heavy.cjs'; await import('./heavy.mjs'); setTimeout(() => {}, 50);"],
  [
    'an ES module after a timer',
    'main.mjs',
    "await new Promise((done) => setTimeout(done, 50)); await import('./heavy.mjs');",
  ],
  ['a worker', 'main.cjs', "new (require('node:worker_threads').Worker)('./heavy.cjs');"],
])('loading %s is start-up', async (_name, entry, source) => {
  const { file } = await recordFiles({ [entry]: source, 'heavy.cjs': BURN(), 'heavy.mjs': BURN() }, [entry]);
  expect(findingsOf(file)).toEqual([]);
  expect(Math.max(...reportOf(file).startup.map(({ durationNs }) => durationNs))).toBeGreaterThan(50 * MS);
});

test.each([
  ['require', "require('./heavy.cjs')", 1500],
  ['import', "import('./heavy.cjs')", 6000],
])('a late %s is a finding, even though the pool was never idle', async (_name, load, afterMs) => {
  const source = `let isOver = false;
    (function hash() { if (!isOver) require('node:crypto').pbkdf2('a', 'b', 3e5, 32, 'sha256', hash); })();
    setTimeout(async () => { await ${load}; isOver = true; }, ${afterMs});`;
  const { file } = await recordFiles({ 'main.cjs': source, 'heavy.cjs': BURN() }, ['main.cjs']);
  expect(findingsOf(file)).toMatchObject([{ cause: 'long-callback' }]);
});

test('the native calls of a batch job that never rests are stalls, and not compiling', async () => {
  const file = await record(
    `const { pbkdf2Sync } = require('node:crypto');
    (async () => { for (let n = 0; n < 4; n++) { await fs.promises.stat('.'); pbkdf2Sync('a', 'b', 1e6, 32, 'sha256'); } await fs.promises.stat('.'); })();`,
    ['--no-profile'],
  );
  expect(reportOf(file).loops[0].stalls).toBeGreaterThanOrEqual(4);
});

test('starvation is a finding even at the top level', async () => {
  const file = await record('(async function wait() { for (let n = 0; n < 8e6; n++) await null; })();');
  expect(findingsOf(file)).toMatchObject([{ cause: 'promise-starvation', phase: 'script' }]);
});

test('starting the profiler is no stall of the program', async () => {
  const { findings } = await evaluate(`const first = trace({ stallThresholdMs: 20 });
    require(${JSON.stringify(join(ROOT, 'node_modules/express'))});
    setTimeout(() => { trace({ profile: true }); setTimeout(() => print(first.stats()), 30); }, 10);`);
  expect(findings.filter(({ cause }) => cause !== 'descheduled')).toEqual([]);
});

test.each([
  ['an endless loop', 'long-callback', 'function hang() { for (;;); }'],
  ['endless promises', 'promise-starvation', 'async function hang() { for (;;) await Date.now(); }'],
  [
    'a native call',
    'long-callback',
    "function hang() { require('node:crypto').pbkdf2Sync('a', 'b', 2e9, 32, 'sha256'); }",
  ],
  [
    'a read that blocks',
    'sync-io',
    "require('node:child_process').execSync('mkfifo pipe'); function hang() { fs.readFileSync('pipe'); }",
  ],
])('%s is explained while it hangs, and after kill -9', async (_name, cause, source) => {
  const cwd = project({ 'main.cjs': `${PRELUDE} ${source} setTimeout(() => { print(process.pid); hang(); }, 20);` });
  const { printed, finished } = start([CLI, 'record', '--', process.execPath, 'main.cjs'], { cwd });
  const pid = Number((await printed(/\d+/))[0]);
  const file = join(cwd, 'trace.loopscope');
  const expected = { cause, phase: 'timers', ongoing: true, culprit: { function: 'hang' } };
  try {
    await until(() => findingsOf(file)[0]?.culprit?.function === 'hang' && findingsOf(file)[0].cause === cause);
    expect(findingsOf(file)).toMatchObject([expected]);
  } finally {
    process.kill(pid, 'SIGKILL');
  }
  expect((await finished).stderr).toContain('still going on when the trace ended');
  expect(ofType(await eventsOf(file), 'stall').at(-1)).toMatchObject(expected);
});

test('a process that is stopped in its sleep has a stall', async () => {
  const cwd = project({
    'main.cjs': `${PRELUDE} trace({ file: 'trace.loopscope' }); process.stdin.resume(); setTimeout(print, 100, 0);`,
  });
  const { child, printed, finished } = start(['main.cjs'], { cwd });
  await printed(/0/);
  child.kill('SIGSTOP');
  await new Promise((resolve) => setTimeout(resolve, 600));
  child.kill('SIGCONT');
  child.stdin.end();
  await finished;
  const [finding] = reportOf(join(cwd, 'trace.loopscope')).findings;
  expect(finding.cause).toBe('descheduled');
  expect(finding.maxNs).toBeGreaterThan(400 * MS);
});

test('without the V8 addon everything else works, and causes are unknown', async () => {
  const cwd = project();
  const addons = join(cwd, 'addons');
  cpSync(process.env.LOOPSCOPE_ADDON_DIR ?? join(ROOT, `prebuilds/${process.platform}-${process.arch}`), addons, {
    recursive: true,
  });
  for (const name of readdirSync(addons).filter((each) => each.includes('v8'))) rmSync(join(addons, name));
  const { capabilities, report } = await evaluate(
    `const tracer = trace({ profile: true, microtasks: true });
    fs.stat('.', () => setTimeout(() => { spin(300); setTimeout(() => print({ capabilities: tracer.capabilities, report: tracer.stats() })); }, 20));`,
    { cwd, env: { LOOPSCOPE_ADDON_DIR: addons } },
  );
  expect(capabilities).toMatchObject({
    phases: { exact: true },
    stacks: { available: false, reason: expect.stringContaining('no V8 addon') },
  });
  expect(report.findings).toMatchObject([{ cause: 'unknown', stack: [] }]);
  expect(report.findings[0].culprit).toBeUndefined();
  expect(report.loops[0].gc).toBeUndefined();
  expect(report.pools[0].tasks['fs.stat'].count).toBe(1);
});
