// A real Prometheus and the real OpenTelemetry SDK.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { projectWithPeers } from '../support/peers';
import { PRELUDE, project, ROOT, start, until } from '../support/run';

const ALERTS = join(ROOT, 'examples/prometheus-alerts.yml');
const promtool = (args: string[], input?: string) => execFileSync('promtool', args, { input, encoding: 'utf8' });

/** /hold keeps 12 opens queued behind 4 for HOLD_MS, and answers with bounds on their wait by its own clock. */
const INSTANCE = `${PRELUDE}
  const { register } = require('prom-client');
  const { MeterProvider, MetricReader } = require('@opentelemetry/sdk-metrics');
  const reader = new (class extends MetricReader { async onForceFlush() {} async onShutdown() {} })();
  require('@opentelemetry/api').metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  require('node:child_process').execSync('mkfifo pipe');
  require('loopscope/prometheus').collectMetrics();
  require('loopscope/otel').collectMetrics();
  const routes = {
    '/metrics': () => register.metrics(),
    '/otel': async () => JSON.stringify((await reader.collect()).resourceMetrics.scopeMetrics[0].metrics),
    '/hold': async () => {
      const begun = performance.now();
      const opens = Array.from({ length: 16 }, () => new Promise((done) => fs.open('pipe', 'r', done)));
      const queued = performance.now();
      await new Promise((done) => setTimeout(() => done(spin(200)), process.env.HOLD_MS - 200));
      const released = performance.now();
      fs.openSync('pipe', 'r+');
      await Promise.all(opens);
      return JSON.stringify({ least: 12 * (released - queued) / 1000, most: 16 * (performance.now() - begun) / 1000 });
    },
  };
  require('node:http').createServer(async (request, response) => response.end(await routes[request.url]()))
    .listen(0, '127.0.0.1', function () { console.log('127.0.0.1:' + this.address().port); });`;

const json = async (url: string) => (await fetch(`http://${url}`)).json();

async function startPrometheus(targets: string[]) {
  const configuration = {
    global: { scrape_interval: '500ms', evaluation_interval: '500ms' },
    rule_files: [ALERTS],
    scrape_configs: [{ job_name: 'app', static_configs: [{ targets }] }],
  };
  const cwd = project({ 'prometheus.yml': JSON.stringify(configuration) });
  const flags = ['--config.file=prometheus.yml', '--storage.tsdb.path=data', '--web.listen-address=127.0.0.1:0'];
  const { output } = start(flags, { command: 'prometheus', cwd });
  await until(() => output.stderr.includes('Server is ready'));
  const address = /msg="Listening on" address=(\S+)/.exec(output.stderr)?.[1];
  return async (query: string) => {
    const { data } = await json(`${address}/api/v1/query?query=${encodeURIComponent(query)}`);
    return Number(data.result[0]?.value[1]);
  };
}

test("Prometheus adds up two instances' pool wait, and the OpenTelemetry SDK collects the same", async () => {
  const targets = [];
  for (const HOLD_MS of ['300', '2600']) {
    const instance = start(['main.cjs'], { cwd: projectWithPeers({ 'main.cjs': INSTANCE }), env: { HOLD_MS } });
    targets.push((await instance.printed(/\S+:\d+/))[0]);
  }
  const query = await startPrometheus(targets);
  const held = await Promise.all(targets.map((target) => json(`${target}/hold`)));
  await until(async () => (await query('sum(loopscope_pool_wait_seconds_count{kind="fs"})')) === 32, 60_000);

  const waited = await query('sum(loopscope_pool_wait_seconds_sum)');
  expect(waited).toBeGreaterThanOrEqual(held[0].least + held[1].least);
  expect(waited).toBeLessThanOrEqual(held[0].most + held[1].most);
  const quantile = (share) => query(`histogram_quantile(${share}, sum by (le) (loopscope_pool_wait_seconds_bucket))`);
  expect(await quantile(0.99)).toBeGreaterThan(2.5);
  expect(await quantile(0.5)).toBeGreaterThan(0.25);
  expect(await quantile(0.5)).toBeLessThanOrEqual(2.5);
  expect(await query('sum(loopscope_pool_threads)')).toBe(8);
  expect(await query('sum(loopscope_stall_seconds_total)')).toBeGreaterThanOrEqual(0.4);
  for (const [name] of readFileSync(ALERTS, 'utf8').matchAll(/loopscope_\w+/g))
    expect(await query(`count(count by (instance) (${name}))`), name).toBe(2);

  for (const target of targets) {
    const metrics = await json(`${target}/otel`);
    const pointOf = (name, attributes = {}) =>
      metrics
        .find(({ descriptor }) => descriptor.name === name)
        .dataPoints.find((point) => JSON.stringify(point.attributes) === JSON.stringify(attributes)).value;
    const { sum, count, buckets } = pointOf('loopscope.pool.wait', { kind: 'fs' });
    const series = `instance="${target}",kind="fs"`;
    expect(count).toBe(16);
    expect(sum).toBeCloseTo(await query(`loopscope_pool_wait_seconds_sum{${series}}`), 6);
    let below = 0;
    for (const [index, bound] of buckets.boundaries.entries()) {
      below += buckets.counts[index];
      expect(below).toBe(await query(`loopscope_pool_wait_seconds_bucket{${series},le="${bound}"}`));
    }
    expect(pointOf('loopscope.pool.threads')).toBe(4);
    expect(pointOf('loopscope.phase.time', { phase: 'timers' })).toBeGreaterThanOrEqual(0.2);
    const [active, idle] = ['active', 'idle'].map((state) =>
      pointOf('nodejs.eventloop.time', { 'nodejs.eventloop.state': state }),
    );
    const delay = pointOf('loopscope.delay');
    expect(delay.max).toBeGreaterThanOrEqual(0.2);
    expect(Math.abs(delay.count - (active + idle) * 100)).toBeLessThanOrEqual(2);
  }
});

test('the alert rules are valid, and each fires only when it should', () => {
  expect(promtool(['check', 'rules', ALERTS])).toContain('SUCCESS: 6 rules found');
  expect(promtool(['test', 'rules', join(ROOT, 'test/consumers/prometheus-alerts.yml')])).toContain('SUCCESS');
});

test("the example server works, and its metrics pass promtool's lint", async () => {
  const [url] = await start([join(ROOT, 'examples/metrics-server.cjs')], { env: { PORT: '0' } }).printed(/http\S+/);
  const get = async (path) => (await fetch(url + path)).text();
  expect(await get('/')).toHaveLength(64);
  expect(JSON.parse(await get('/health'))).toHaveProperty('poolWaitNs');
  const ours = (await get('/metrics')).split('\n').filter((line) => line.includes('loopscope_'));
  expect(ours).toContain('loopscope_pool_wait_seconds_count{kind="crypto"} 1');
  expect(promtool(['check', 'metrics'], `${ours.join('\n')}\n`)).toBe('');
});
