import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { evaluate, MS, node, project, ROOT, TEST_ADDON } from './support/run';
import { eventsOf, expectValid, ofType, reportOf } from './support/traces';

const busyNs = (event) => event.durationNs - event.waitNs;
const phaseAt = (events, timeNs) => ofType(events, 'phase').find((event) => event.startNs + event.durationNs > timeNs);

/** Runs a program under a tracer called `tracer`, and gives the events and the report of its file. */
async function traced(source: string, options = {}) {
  const cwd = project();
  const settings = JSON.stringify({ file: 'trace.loopscope', ...options });
  await evaluate(`const tracer = trace(${settings}); const net = require('node:net'); print(0); ${source}`, { cwd });
  const file = join(cwd, 'trace.loopscope');
  const events = await eventsOf(file);
  const at = (name: string) => phaseAt(events, ofType(events, 'mark').find((mark) => mark.name === name).startNs);
  return { events, at, report: reportOf(file) };
}

const SOCKET_PAIR = `const pair = (onServerSocket, onClient) => {
  const server = net.createServer((socket) => { server.close(); onServerSocket(socket); });
  server.listen(0, '127.0.0.1', () => { const client = net.connect(server.address().port, '127.0.0.1', () => onClient(client)); });
};`;

describe.each([
  ['exact', false],
  ['portable', true],
])('the %s back end', (backend, portable) => {
  test('puts work in its own phase', async () => {
    const { at } = await traced(
      `${SOCKET_PAIR}
      const work = (name, ms) => { tracer.mark(name); spin(ms); };
      setTimeout(() => work('timer', 20), 5);
      setImmediate(() => work('immediate', 40));
      pair((socket) => socket.on('data', () => { work('read', 30); socket.destroy(); }).on('close', () => work('close', 50)),
           (client) => client.resume().write('x'));`,
      { portable },
    );
    const expected = {
      timer: ['timers', 20],
      read: ['poll', 30],
      immediate: ['check', 40],
      close: [portable ? 'timers' : 'close', 50],
    };
    for (const [mark, [phase, ms]] of Object.entries(expected)) {
      expect(at(mark).phase, mark).toBe(phase);
      expect(busyNs(at(mark)), mark).toBeGreaterThanOrEqual(Number(ms) * MS);
    }
  });

  test('splits poll into waiting and working', async () => {
    const { at, report } = await traced(
      `const child = require('node:child_process').spawn('sh', ['-c', 'sleep 0.5; echo x; read line']);
      child.stdout.once('data', () => { tracer.mark('read'); spin(100); child.stdin.end(); });`,
      { portable },
    );
    expect(at('read').phase).toBe('poll');
    expect(at('read').waitNs).toBeGreaterThan(250 * MS);
    expect(busyNs(at('read'))).toBeGreaterThanOrEqual(100 * MS);
    expect(busyNs(at('read'))).toBeLessThan(350 * MS);
    expect(report.loops[0].delay.maxNs).toBeGreaterThanOrEqual(100 * MS);
    expect(report.loops[0].delay.maxNs).toBeLessThan(350 * MS);
  });

  test('calls the top level, beforeExit and exit `script`, and start-up no finding', async () => {
    const { at, report } = await traced(
      `tracer.mark('top'); spin(80);
      process.once('beforeExit', () => { tracer.mark('beforeExit'); setTimeout(() => tracer.mark('again'), 1); spin(5); });
      process.on('exit', () => tracer.mark('exit'));
      setImmediate(() => {});`,
      { portable },
    );
    expect(['top', 'beforeExit', 'again', 'exit'].map((name) => at(name).phase)).toEqual([
      'script',
      'script',
      'timers',
      'script',
    ]);
    expect(at('top')).toMatchObject({ iteration: 0, startNs: 0 });
    expect(report.startup[0].durationNs).toBeGreaterThanOrEqual(80 * MS);
    expect(report.findings.filter(({ cause }) => cause !== 'descheduled')).toEqual([]);
  });

  test('reads near zero for an idle server', async () => {
    const { report } = await traced(
      `const server = net.createServer().listen(0, '127.0.0.1'); setTimeout(() => server.close(), 1500);`,
      { portable },
    );
    expect(report.loops[0].delay.p90Ns).toBeLessThan(1 * MS);
    expect(report.loops[0].utilization).toBeLessThan(0.1);
  });

  test('shows one long block as one stall and half the time', async () => {
    const { events, report } = await traced('setTimeout(() => { spin(1000); setTimeout(() => {}, 500); }, 500);', {
      portable,
    });
    const stalls = ofType(events, 'stall').filter((stall) => !stall.startup && stall.cause !== 'descheduled');
    expect(stalls).toMatchObject([{ phase: 'timers', ongoing: false }]);
    expect(stalls[0].durationNs).toBeGreaterThanOrEqual(1000 * MS);
    expect(report.loops[0].utilization).toBeCloseTo(0.5, 0.5);
    expect(report.loops[0].delay.p90Ns).toBeGreaterThanOrEqual(990 * MS);
  });

  test('says what it can do', async () => {
    const { capabilities, pool } = await evaluate(
      `const tracer = trace({ portable: ${portable} }); print({ capabilities: tracer.capabilities, pool: tracer.pool() });`,
    );
    expect(capabilities.backend).toBe(backend);
    for (const name of ['phases', 'wait', 'pool']) {
      expect(capabilities[name].exact, name).toBe(!portable);
      expect(typeof capabilities[name].reason, name).toBe(portable ? 'string' : 'undefined');
    }
    expect(capabilities.pool.available).toBe(!portable);
    expect(pool === undefined).toBe(portable);
    const { events } = await traced(
      `${SOCKET_PAIR} pair((socket) => socket.end(), (client) => client.resume()); fs.stat('.', () => {});`,
      { portable },
    );
    for (const event of ofType(events, 'phase')) {
      expect(capabilities.phases.reported).toContain(event.phase);
      expect(event.poolQueued === undefined).toBe(portable);
    }
    expect(ofType(events, 'task')).toHaveLength(portable ? 0 : 1);
  });

  test('traces a worker apart from the others', async () => {
    const { events, report } = await traced(
      `const { Worker } = require('node:worker_threads');
      for (const ms of [0, 300]) new Worker(\`
        require('loopscope').trace({ file: 'trace.loopscope', portable: ${portable} });
        setTimeout(() => { const end = Date.now() + \${ms}; while (Date.now() < end); }, 200);\`, { eval: true });`,
      { portable, stallThresholdMs: 250 },
    );
    expect(report.loops.map((loop) => loop.threadId).sort()).toEqual([0, 1, 2]);
    expect(ofType(events, 'stall').filter((stall) => !stall.startup && stall.durationNs > 290 * MS)).toMatchObject([
      { threadId: 2, phase: 'timers' },
    ]);
  });
});

test('a million mixed callbacks, and native handles, are each in their own phase', async () => {
  const { stdout, stderr } = await node([join(ROOT, 'test/fixtures/mixed-callbacks.cjs'), TEST_ADDON], {
    cwd: project(),
  });
  expect(stderr).toBe('');
  const { counts, wrongLive, wrongInEvents, lost } = JSON.parse(stdout);
  expect({ wrongLive, wrongInEvents, lost }).toEqual({ wrongLive: {}, wrongInEvents: {}, lost: 0 });
  expect(Object.values<number>(counts).reduce((sum, count) => sum + count)).toBeGreaterThan(1_000_000);
  for (const kind of ['timer', 'immediate', 'read', 'shutdown', 'close', 'fs', 'idle', 'prepare', 'check']) {
    expect(counts[kind], kind).toBeGreaterThan(100);
  }
});

test('a wait that a signal interrupts is still a wait', async () => {
  const { events, report } = await traced(`require('node:child_process').spawn('sleep', ['1'], { stdio: 'ignore' });`);
  expect(report.loops[0].waitNs).toBeGreaterThan(700 * MS);
  expect(ofType(events, 'stall').filter((stall) => !stall.startup && stall.durationNs > 300 * MS)).toEqual([]);
});

test("execSync's own loop is not this loop's wait", async () => {
  const { at } = await traced(
    `setImmediate(() => { tracer.mark('exec'); require('node:child_process').execSync('sleep 0.2'); });`,
  );
  expect(at('exec')).toMatchObject({ phase: 'check', waitNs: 0 });
  expect(at('exec').durationNs).toBeGreaterThan(200 * MS);
});

test.each([
  ['script', '(run) => run()'],
  ['timers', '(run) => setTimeout(run, 1)'],
  ['poll', "(run) => fs.stat('.', run)"],
])('a nested run is charged to %s', async (phase, schedule) => {
  const { at } = await traced(`const { runOnce } = require(${JSON.stringify(TEST_ADDON)});
    (${schedule})(() => { let done = false; tracer.mark('before'); fs.stat('.', () => { done = true; }); while (!done) runOnce(); tracer.mark('after'); });`);
  expect(at('before').phase).toBe(phase);
  expect(at('after')).toBe(at('before'));
});

test('tracing that starts inside the loop begins with `unknown`', async () => {
  const events = await evaluate(`setImmediate(() => {
    const tracer = trace(), events = [];
    tracer.on('phase', (event) => events.push(event));
    setTimeout(() => tracer.stop().then(() => print(events)), 20);
  });`);
  expectValid(events);
  expect(events[0]).toMatchObject({ phase: 'unknown', startNs: 0 });
  expect(events.slice(1).map((event) => event.phase)).not.toContain('unknown');
  expect(events.at(-1).phase).toBe('timers');
});

test('allPhases gives all seven in every iteration, in order', async () => {
  const { events } = await traced(
    'let left = 20; (function again() { if (left--) (left % 2 ? setImmediate : setTimeout)(again); })();',
    { allPhases: true },
  );
  const inLoop = ofType(events, 'phase').filter((event) => event.phase !== 'script');
  const iterations = inLoop.at(-1).iteration;
  expect(iterations).toBeGreaterThan(10);
  for (let iteration = 1; iteration < iterations; iteration++) {
    const phases = inLoop.filter((event) => event.iteration === iteration).map((event) => event.phase);
    expect(phases).toEqual(['pending', 'idle', 'prepare', 'poll', 'check', 'close', 'timers']);
  }
});

test('without allPhases, phases with no work are left out', async () => {
  const { events } = await traced('let left = 100; (function again() { if (left--) setImmediate(again); })();');
  expect(new Set(ofType(events, 'phase').map((event) => event.phase))).toEqual(new Set(['script', 'poll', 'check']));
});

test('phases are on the clock of process.hrtime', async () => {
  const { spans, events } = await evaluate(`const tracer = trace(), events = [], spans = [];
    const now = () => Number(process.hrtime.bigint() - tracer.originNs);
    tracer.on('phase', (event) => events.push(event));
    (function again() {
      if (spans.length === 300) return tracer.stop().then(() => print({ spans, events }));
      setTimeout(() => { spans.push(now()); again(); }, 1);
    })();`);
  for (const timeNs of spans) expect(phaseAt(events, timeNs).phase).toBe('timers');
});
