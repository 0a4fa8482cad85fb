import { readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { MS, ROOT, until } from './support/run';
import {
  ANSWERS,
  built,
  culpritsOf,
  expectLeftAlone,
  HELPERS,
  isTraced,
  portsOf,
  READY,
  target,
} from './support/targets';
import { eventsOf, reportOf } from './support/traces';

const loopsIn = (file: string) => (statSync(file).size > 0 ? reportOf(file).loops : []);
const STALLS = 'function planted() { block(200); } ';
const HANGS = "function hang() { say('ready'); while (!require('fs').existsSync('go')) block(20); } ";

describe.concurrent('attach', () => {
  test.each(['app.cjs', 'app.mjs'])('finds a fault in %s, and leaves it as it was', async (name) => {
    const app = await target(`${STALLS}\n${READY}`, { name });
    // Node makes process.stderr as soon as any socket closes.
    const STATE = `[process.stderr.fd, process.env, process.execArgv, Object.keys(globalThis), process.getActiveResourcesInfo(),
      process.eventNames().map((name) => [String(name), process.listenerCount(name)]), String(process.nextTick),
      Object.keys(process.getBuiltinModule('module')._cache), Error.stackTraceLimit, typeof Error.prepareStackTrace]`;
    const before = await app.ask(STATE);
    const attach = app.run('attach');
    await attach.said(/tracing pid \d+ until Ctrl-C/);
    await until(() => portsOf(app.pid).length === 0);
    await app.ask('planted()');
    const { code, stdout } = await attach.interrupt();

    expect(code).toBe(0);
    expect(stdout).toContain(`planted (${name}:1)`);
    expect(stdout).toContain('The trace is in trace.loopscope');
    expect(reportOf(app.trace)).toMatchObject({
      damaged: false,
      startup: [],
      loops: [{ pid: app.pid, ended: 'stop' }],
    });
    await eventsOf(app.trace);
    expect(statSync(app.trace).mode & 0o777).toBe(0o600);
    expect(isTraced(app.pid)).toBe(false);
    expect(await app.ask(STATE)).toEqual(before);
    expect(readdirSync(app.scratch)).toEqual([]);
    expect(app.output.stderr).toMatch(/^((Debugger (listening|attached|ending)|For help).*\n)+$/);
  });

  test('neither wakes a program nor keeps it alive, and reports when it ends', async () => {
    const app = await target(`process.exitCode = 7; ${READY}`);
    const attach = app.run('attach');
    await attach.said(/tracing/);
    await until(() => loopsIn(app.trace)[0]?.durationNs > 2000 * MS);
    app.child.stdin.end();
    expect(await app.finished).toMatchObject({ code: 7 });
    expect(app.output.stderr).not.toMatch(/Waiting for the debugger/);
    expect(await attach.finished).toMatchObject({ code: 0, stderr: expect.stringContaining('has ended') });
    expect(reportOf(app.trace).loops[0].ended).toBe('exit');
    // Getting in and the program's exit take a few. A wake-up for each write of the file would take 20 more.
    expect(reportOf(app.trace).loops[0].iterations).toBeLessThan(15);
  });

  test('traces workers that are there already, nested, stuck, or started later', async () => {
    const files = {
      'worker.cjs': `${HELPERS} const { Worker, workerData } = require('worker_threads');
        if (workerData === 'parent') new Worker(__filename, { workerData: 'stuck' });
        if (workerData === 'stuck') (function hang() { say('ready'); for (;;) block(20); })();
        setInterval(function late() { if (workerData === 'late') block(200); }, 300);`,
    };
    const app = await target(
      `const add = (workerData) => void new (require('worker_threads').Worker)('./worker.cjs', { workerData });
       add('parent'); ${ANSWERS}`,
      { files },
    );
    const attach = app.run('attach');
    await attach.said(/tracing/);
    await until(() => loopsIn(app.trace).length === 3);
    await app.ask("add('late')");
    await until(() => culpritsOf(reportOf(app.trace)).includes('late'));
    await attach.interrupt();
    const report = reportOf(app.trace);
    expect(report.loops.map(({ threadId, ended }) => `${threadId} ${ended}`).sort()).toEqual([
      '0 stop',
      ...[1, 2, 3].map((id) => expect.stringMatching(`^${id} (stop|stuck)$`)),
    ]);
    expect(report.findings.find(({ culprit }) => culprit?.function === 'hang')).toMatchObject({ ongoing: true });
    await expectLeftAlone(app.pid);
  });

  test('enters and leaves a program that is stuck in its main script, whose inspector stays closed after', async () => {
    const app = await target(`${HANGS} hang(); ${ANSWERS}`);
    const { code, stderr } = await app.run('attach', '--duration', '500 ms').finished;
    expect({ code, stderr }).toEqual({
      code: 0,
      stderr: expect.stringContaining('still in a stall; tracing has stopped'),
    });
    const report = reportOf(app.trace);
    expect(report).toMatchObject({
      startup: [],
      loops: [{ ended: 'stuck' }],
      findings: [{ phase: 'script', ongoing: true, culprit: { function: 'hang' } }],
    });
    await expectLeftAlone(app.pid);
    writeFileSync(join(app.cwd, 'go'), '');
    await app.ask('1');
    await app.ask('2');
    await expectLeftAlone(app.pid);
  });

  test.each([
    ['promises', 'const again = () => { Promise.resolve().then(again); }; again();'],
    ['a regular expression', "/^(a+)+$/.test('a'.repeat(64) + 'b');"],
  ])('enters a loop that is held for ever by %s', async (_name, source) => {
    const app = await target(`setImmediate(() => { say('ready'); ${source} });`);
    const { code } = await app.run('attach', '--duration', '300ms', '--timeout', '1m').finished;
    expect(code).toBe(0);
    expect(reportOf(app.trace).findings[0].maxNs).toBeGreaterThan(300 * MS);
    await expectLeftAlone(app.pid);
    app.child.kill();
    expect((await app.finished).signal).toBe('SIGTERM');
  });

  test.each(['gives up', 'is killed'])('closes an inspector that opens only after it %s', async (how) => {
    const app = await target(
      `require('child_process').execSync('echo ready; read line', { stdio: 'inherit' }); ${ANSWERS} say('back');`,
    );
    const attach = app.run('attach', '--timeout', how === 'gives up' ? '2500ms' : '1m');
    await attach.said(/waiting: pid \d+ is blocked inside a native call.*read line/);
    if (how === 'is killed') attach.child.kill('SIGKILL');
    else expect(await attach.finished).toMatchObject({ code: 2, stderr: expect.stringContaining('--timeout') });
    app.child.stdin.write('\n');
    await until(() => /Debugger attached/.test(app.output.stderr));
    await expectLeftAlone(app.pid);
    expect(await app.ask('1 + 1')).toBe(2);
  });

  test('leaves a program that is inside a native call to stop tracing by itself', async () => {
    const app = await target(READY);
    const attach = app.run('attach');
    await attach.said(/tracing/);
    const answer = app.ask("void require('child_process').execSync('echo inside; read line', { stdio: 'inherit' })");
    await app.printed(/inside/);
    const { code, stdout, stderr } = await attach.interrupt();
    expect({ code, stderr }).toEqual({ code: 0, stderr: expect.stringContaining('tracing stops by itself') });
    expect(stdout).toContain('still going on when the trace ended');
    app.child.stdin.write('\n');
    await answer;
    await until(() => app.output.stderr.match(/Debugger attached/g).length >= 2);
    await expectLeftAlone(app.pid);
  });

  test('stops by itself, and removes its files, when the command is killed', async () => {
    const app = await target(READY);
    const attach = app.run('attach');
    await attach.said(/tracing/);
    attach.child.kill('SIGKILL');
    await expectLeftAlone(app.pid);
    expect(reportOf(app.trace).loops[0].ended).toBe('stop');
    await until(() => readdirSync(app.scratch).length === 0);
    expect(await app.ask('1 + 1')).toBe(2);
  });

  test('leaves open an inspector that was open, and sends nothing to the servers of the program', async () => {
    const app = await target(`let visits = 0; require('inspector').open(0);
      require('net').createServer(() => visits++).listen(0, '127.0.0.1', () => { ${READY} });`);
    const [ports, url] = [portsOf(app.pid), await app.ask("require('inspector').url()")];
    expect((await app.run('attach', '--duration', '100ms').finished).code).toBe(0);
    await expectLeftAlone(app.pid, ports);
    expect(await app.ask("[visits, require('inspector').url()]")).toEqual([0, url]);
  });

  test("runs beside another attach and the program's own recording, and each stops alone", async () => {
    const app = await target(`${STALLS} ${READY}`, {
      flags: ['--require', join(ROOT, 'dist/register.js')],
      env: { LOOPSCOPE_FILE: 'trace.loopscope' },
    });
    const [first, second, clash] = ['1', '2', 'trace'].map((name) => app.run('attach', '-o', `${name}.loopscope`));
    await Promise.all([first.said(/tracing/), second.said(/tracing/)]);
    expect(await clash.finished).toMatchObject({ code: 2, stderr: expect.stringContaining('already recording to') });
    await first.interrupt();
    await app.ask('planted()');
    await second.interrupt();
    await until(() => portsOf(app.pid).length === 0);
    app.child.stdin.end();
    await app.finished;
    const found = ['1', '2', 'trace'].map((name) => culpritsOf(reportOf(join(app.cwd, `${name}.loopscope`))));
    expect(found.map((culprits) => culprits.includes('planted'))).toEqual([false, true, true]);
  });

  test('tells the user, and not the program, when the file reaches its limit', async () => {
    const app = await target(`setInterval(() => {}, 1); ${READY}`);
    const attach = app.run('attach', '--max-size', '3kB');
    await attach.said(/pid \d+: recording has stopped/);
    expect((await attach.interrupt()).stdout).toContain('Recording stopped early');
    expect(app.output.stderr).not.toContain('loopscope');
  });
});

test('50 rounds leak nothing', async () => {
  const app = await target(
    `new (require('worker_threads').Worker)("setInterval(() => {}, 1e6)", { eval: true }).on('online', () => { ${READY} });`,
  );
  const { Attachment } = built('attach/attachment');
  const { descriptorsOf, threadsOf } = built('attach/procfs');
  const notices = [];
  const round = async () => {
    const { signal } = new AbortController();
    const notify = (message) => notices.push(message);
    const attachment = new Attachment(app.pid, { trace: { profile: true }, timeoutMs: 60_000, signal, notify });
    await attachment.start();
    await until(() => loopsIn(attachment.file).length === 2);
    await attachment.dispose();
  };
  // Only a snapshot makes V8 drop its cache of the scripts that were evaluated.
  const heapUsed = () => app.ask("require('v8').writeHeapSnapshot('/dev/null'), process.memoryUsage().heapUsed");
  const rss = () => app.ask('process.memoryUsage.rss()');
  await app.ask('process.stderr.fd');
  const held = async () => [
    descriptorsOf(app.pid).size,
    threadsOf(app.pid).length,
    await app.ask(
      '[process.getActiveResourcesInfo(), process.eventNames().map((name) => process.listenerCount(name))]',
    ),
  ];
  // libuv sets one descriptor aside for each loop, the first time that it has a socket.
  const [descriptors, ...rest] = await held();
  const heldBefore = JSON.stringify([descriptors + 1, ...rest]);
  for (let count = 0; count < 10; count++) await round();
  const warm = { heapUsed: await heapUsed(), rss: await rss() };
  for (let count = 10; count < 50; count++) await round();
  const after = { rss: await rss(), heapUsed: await heapUsed() };

  await expectLeftAlone(app.pid);
  let heldAfter: string;
  await until(async () => {
    heldAfter = JSON.stringify(await held());
    return heldAfter === heldBefore;
  }, 5000).catch(() => expect(heldAfter).toBe(heldBefore));
  expect(after.heapUsed - warm.heapUsed).toBeLessThan(40 * 5000);
  expect(after.rss - warm.rss).toBeLessThan(40 * 400_000);
  expect(notices.filter((notice) => !/stall|waiting/.test(notice))).toEqual([]);
}, 300_000);
