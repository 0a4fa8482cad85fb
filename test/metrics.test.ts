import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Recent } from '../lib/metrics/recent';
import { Totals } from '../lib/metrics/totals';
import { projectWithPeers } from './support/peers';
import { evaluate, MS, node, project, start, TEST_ADDON, until } from './support/run';

/** `scrape()` gives each sample by its name and labels. */
const PROMETHEUS = `
  const client = require('prom-client');
  const { collectMetrics } = require('loopscope/prometheus');
  const { setTimeout: sleep } = require('node:timers/promises');
  const parse = (text) => Object.fromEntries(text.split('\\n').filter((line) => /^\\w/.test(line))
    .map((line) => [line.slice(0, line.lastIndexOf(' ')), Number(line.split(' ').at(-1))]));
  const scrape = async (register = client.register) => parse(await register.metrics());`;

const run = (body: string, options = {}) =>
  evaluate(`${PROMETHEUS} (async () => { ${body} })();`, { cwd: projectWithPeers(), ...options });

const sum = (samples, pattern: RegExp) =>
  Object.keys(samples).reduce((total, key) => total + (pattern.test(key) ? samples[key] : 0), 0);

describe('prometheus', () => {
  test('gives phases, stalls, GC and the pool in seconds, beside the default metrics', async () => {
    const [during, after] = await run(
      `client.collectDefaultMetrics(); collectMetrics(); await sleep(50);
      await new Promise((done) => setImmediate(() => done(spin(300))));
      gc();
      require('node:child_process').execSync('mkfifo pipe');
      const opens = Array.from({ length: 16 }, () => fs.promises.open('pipe', 'r'));
      let during;
      do { await sleep(100); during = await scrape(); } while (during.loopscope_pool_oldest_wait_seconds < 0.2);
      fs.openSync('pipe', 'r+');
      globalThis.files = await Promise.all(opens); await sleep(20);
      print([during, await scrape()]);`,
      { flags: ['--expose-gc'] },
    );
    expect(during).toMatchObject({
      'loopscope_pool_tasks{state="queued"}': 12,
      'loopscope_pool_tasks{state="running"}': 4,
      loopscope_pool_threads: 4,
    });
    expect(after).toMatchObject({
      'loopscope_pool_tasks{state="queued"}': 0,
      loopscope_pool_oldest_wait_seconds: 0,
      'loopscope_pool_wait_seconds_count{kind="fs"}': 16,
      'loopscope_pool_wait_seconds_count{kind="dns"}': 0,
      loopscope_lost_events_total: 0,
    });
    expect(after['loopscope_pool_wait_seconds_bucket{kind="fs",le="0.1"}']).toBeLessThanOrEqual(4);
    expect(after['loopscope_pool_wait_seconds_sum{kind="fs"}']).toBeGreaterThan(12 * 0.2);
    expect(after['loopscope_phase_seconds_total{phase="check"}']).toBeGreaterThanOrEqual(0.3);
    expect(sum(after, /^loopscope_stall_seconds_total/)).toBeGreaterThanOrEqual(0.3);
    expect(after['loopscope_gc_pauses_total{kind="major"}']).toBeGreaterThanOrEqual(1);
    expect(after.loopscope_delay_seconds_count - after['loopscope_delay_seconds_bucket{le="0.25"}']).toBeGreaterThan(
      28,
    );
    expect(after).toHaveProperty('nodejs_eventloop_lag_seconds');
    const ours = (samples) => Object.keys(samples).filter((key) => key.startsWith('loopscope'));
    expect(ours(after)).toEqual(ours(during));
  });

  test('a slow scrape leaves the typical delay unchanged, and each window stands alone', async () => {
    const scrapes = await run(`
      collectMetrics();
      let isSlow = false;
      new client.Gauge({ name: 'slow', help: 'slow', collect() { if (isSlow) spin(1100); } });
      const scrapes = [];
      for (const [quietMs, slow] of [[50, false], [500, true], [2500, false], [500, false]]) {
        await sleep(quietMs / 2); await scrape(); await sleep(quietMs / 2); // Another scraper.
        isSlow = slow; scrapes.push(await scrape()); isSlow = false;
      }
      print(scrapes);`);
    const windows = scrapes.slice(1).map((samples, index) => {
      const grown = (key) =>
        samples[`loopscope_delay_seconds_${key}`] - scrapes[index][`loopscope_delay_seconds_${key}`];
      return {
        all: grown('count'),
        short: grown('bucket{le="0.001"}'),
        long: grown('count') - grown('bucket{le="1"}'),
      };
    });
    expect(windows.map(({ long }) => long >= 109)).toEqual([false, true, false]);
    expect(windows[2].long).toBe(0);
    for (const { short, all } of windows) expect(short / all).toBeGreaterThan(0.5);
  });

  test('counts the sleep of the poll in which it is scraped, once', async () => {
    const { inPoll, later, elapsed } = await run(`
      const begun = performance.now(); collectMetrics(); await sleep(10);
      const child = require('node:child_process').spawn('sh', ['-c', 'sleep 1; echo']);
      await require('node:events').once(child.stdout, 'data');
      const idle = async () => (await scrape())['loopscope_loop_seconds_total{state="idle"}'];
      const inPoll = await idle(); await sleep(10);
      print({ inPoll, later: await idle(), elapsed: (performance.now() - begun) / 1000 });`);
    expect(inPoll).toBeGreaterThan(0.5);
    expect(later).toBeGreaterThanOrEqual(inPoll);
    expect(later).toBeLessThan(elapsed);
  });

  test('leaves out what cannot be measured, and a worker leaves the pool to the main thread', async () => {
    const { portable, worker } = await run(`
      collectMetrics({ portable: true }); await sleep(10);
      const source = "require('loopscope/prometheus').collectMetrics(); require('prom-client').register.metrics().then((text) => require('node:worker_threads').parentPort.postMessage(text))";
      const portable = await client.register.metrics();
      const [worker] = await require('node:events').once(new (require('node:worker_threads').Worker)(source, { eval: true }), 'message');
      print({ portable, worker });`);
    for (const text of [portable, worker]) {
      expect(text).toContain('loopscope_delay_seconds_bucket');
      expect(text).not.toContain('loopscope_pool');
    }
  });

  test("works in OpenMetrics and in a cluster's aggregate, stops, and refuses mistakes", async () => {
    const { open, merged, left, errors } = await run(`
      const register = new client.Registry(client.openMetricsContentType);
      const metrics = collectMetrics({ register }); collectMetrics(); await sleep(10);
      await register.metrics();
      const open = await register.metrics();
      const json = await client.register.getMetricsAsJSON();
      const merged = await scrape(client.AggregatorRegistry.aggregate([json, json]));
      metrics.stop(); metrics.stop();
      const errors = [{}, { registry: register }, { register: {} }, register].map((options) => {
        try { collectMetrics(options); } catch (error) { return error.message; }
      });
      print({ open, merged, left: register.getMetricsAsArray(), errors });`);
    expect(open).toMatch(/# TYPE loopscope_iterations counter\nloopscope_iterations_total \d/);
    expect(merged.loopscope_pool_threads).toBe(8);
    expect(left).toEqual([]);
    expect(errors).toEqual([
      "this registry has loopscope's metrics already",
      'unknown option "registry"; did you mean "register"?',
      'option "register" must be a prom-client Registry, not an object',
      expect.stringContaining('unknown option'),
    ]);
  });

  test('loses nothing and holds no more memory when nobody scrapes', async () => {
    const { grown, samples } = await run(
      `collectMetrics();
      const turn = (count) => new Promise((done) => (function next() { count-- ? setImmediate(next) : done(); })());
      const used = async () => { gc(); await sleep(20); gc(); const { heapUsed, external } = process.memoryUsage(); return heapUsed + external; };
      await turn(2e5); const before = await used();
      await turn(6e5);
      print({ grown: await used() - before, samples: await scrape() });`,
      { flags: ['--expose-gc'] },
    );
    expect(samples.loopscope_lost_events_total).toBe(0);
    expect(samples.loopscope_iterations_total).toBeGreaterThanOrEqual(8e5);
    expect(grown).toBeLessThan(8e5);
  });
});

test('none of the three keeps a process alive, and each can be imported', async () => {
  const cwd = projectWithPeers({
    'main.mjs': `import { collectMetrics } from 'loopscope/prometheus'; import { collectMetrics as otel } from 'loopscope/otel';
      import { healthCheck } from 'loopscope/health';
      collectMetrics(); otel(); console.log(healthCheck().status().healthy);`,
  });
  expect(await node(['main.mjs'], { cwd })).toEqual({ code: 0, signal: null, stdout: 'true\n', stderr: '' });
});

test('the delay histogram has one observation for every 10 ms, however the time is divided', () => {
  const property = fc.property(fc.array(fc.tuple(fc.boolean(), fc.nat(40 * MS))), (spans) => {
    let count = 0;
    const totals = new Totals({ add: (_ns, times) => (count += times) }, []);
    for (const [isIdle, ns] of spans) isIdle ? totals.idle(ns) : totals.delay(0, ns);
    expect(count).toBe(Math.floor(totals.idleNs / (10 * MS)) + Math.floor(totals.activeNs / (10 * MS)));
  });
  fc.assert(property, { seed: 5 });
});

describe('health', () => {
  test('a window holds exactly the busy time that lies in it, in whatever order that arrives', () => {
    const property = fc.property(fc.array(fc.tuple(fc.nat(500), fc.nat(3000))), fc.boolean(), (steps, backwards) => {
      const recent = new Recent(2000);
      let now = 0;
      const spans = steps.map(([gap, length]) => {
        now += gap + length;
        return [now - length, length];
      });
      for (const [startNs, length] of backwards ? spans.toReversed() : spans) recent.delay(startNs, length);
      const from = (Math.floor(now / 100) - 19) * 100;
      const busy = spans.reduce((total, [at, length]) => total + Math.max(0, at + length - Math.max(at, from)), 0);
      expect(recent.at(now).utilization).toBeCloseTo(busy / (now - from), 9);
    });
    fc.assert(property, { seed: 5 });
  });

  test('answers 503 under each kind of overload, and recovers', async () => {
    const cwd = project({
      'main.cjs': `
        const fs = require('node:fs');
        require('node:child_process').execSync('mkfifo pipe');
        const health = require('loopscope/health').healthCheck({ windowMs: 800, maxUtilization: 0.7, maxDelayMs: 300, maxPoolWaitMs: 200 });
        const spin = (ms) => { for (const end = performance.now() + ms; performance.now() < end; ); };
        let isBusy = false;
        const work = () => { spin(5); if (isBusy) setImmediate(work); };
        const actions = {
          '/utilization': () => { isBusy = true; work(); },
          '/delay': () => spin(400),
          '/poolWait': () => { for (let i = 0; i < 5; i++) fs.open('pipe', 'r', () => {}); },
          '/calm': () => { isBusy = false; const fd = fs.openSync('pipe', 'r+'); fs.stat('.', () => setTimeout(fs.closeSync, 200, fd)); },
        };
        require('node:http').createServer((request, response) => { actions[request.url]?.(); health(request, response); })
          .listen(0, '127.0.0.1', function () { console.log(this.address().port); });`,
    });
    const [port] = await start(['main.cjs'], { cwd }).printed(/\d+/);
    const get = async (path = '') => {
      const response = await fetch(`http://127.0.0.1:${port}/${path}`);
      return { status: response.status, ...(await response.json()) };
    };
    for (const figure of ['poolWait', 'utilization', 'delay']) {
      await until(async () => (await get()).status === 200);
      const first = await get(figure);
      const answer = await until(async () => [first, await get()].find(({ over }) => over.includes(figure)));
      expect(answer).toMatchObject({ status: 503, healthy: false });
      await get('calm');
    }
    await until(async () => (await get()).status === 200);
  });

  test('remembers the wait of a task that is still running', async () => {
    const { over, poolWaitNs } =
      await evaluate(`const health = require('loopscope/health').healthCheck({ maxPoolWaitMs: 200 });
      const addon = require(${JSON.stringify(TEST_ADDON)});
      for (const ms of [400, 400, 400, 400, 1500]) addon.sleep(ms, false, () => {});
      setTimeout(() => print(health.status()), 900);`);
    expect(over).toContain('poolWait');
    expect(poolWaitNs).toBeGreaterThan(300e6);
  });
});
