// Each tool can be switched on and off, so that one process measures it against its own baseline.
import { Session } from 'node:inspector/promises';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { createTracing } from 'node:trace_events';
import type { TraceOptions } from '../../lib';

const { trace }: typeof import('../../lib') = require('loopscope');

/** Metrics are decoded when they are scraped, which is too seldom for a window, and so is timed apart. */
type Stop = (() => unknown) & { scrape?: () => unknown };

export const TRACE_FILE = 'bench.loopscope';

/** How long each measurement lasts. The machine's speed drifts too much over longer ones. */
export const WINDOW_MS = 100;

function loopscope(options: TraceOptions): Stop {
  const tracer = trace({ file: TRACE_FILE, ...options });
  return () => tracer.stop();
}

function delayHistogram(options: object): Stop {
  const histogram = monitorEventLoopDelay(options);
  histogram.enable();
  return () => histogram.disable();
}

function scraped(collection: { stop(): void }, scrape: () => unknown): Stop {
  return Object.assign(() => collection.stop(), { scrape });
}

export const TOOLS = {
  'no tracing': (): Stop => () => {},
  loopscope: (): Stop => loopscope({}),
  'loopscope, profiler on': (): Stop => loopscope({ profile: true }),
  'loopscope, microtasks on': (): Stop => loopscope({ microtasks: true }),
  'loopscope/prometheus': (): Stop => {
    const register = new (require('prom-client').Registry)();
    const metrics = require('loopscope/prometheus').collectMetrics({ register });
    return scraped(metrics, () => register.getSingleMetric('loopscope_iterations_total').get());
  },
  'loopscope/otel': (): Stop => {
    const { MeterProvider, MetricReader } = require('@opentelemetry/sdk-metrics');
    const meter = new MeterProvider({ readers: [new MetricReader()] }).getMeter('bench');
    // Only our callback is run. The rest of a collection is the SDK's, and comes once a minute.
    let observe = (_result: object): void => {};
    meter.addBatchObservableCallback = (callback: typeof observe): void => {
      observe = callback;
    };
    return scraped(require('loopscope/otel').collectMetrics({ meter }), () => observe({ observe() {} }));
  },
  'loopscope/health': (): Stop => {
    const health = require('loopscope/health').healthCheck();
    const timer = setInterval(health.status, WINDOW_MS);
    return () => {
      clearInterval(timer);
      health.stop();
    };
  },
  '@datadog/native-metrics': (): Stop => {
    const metrics = require('@datadog/native-metrics');
    metrics.start();
    return () => metrics.stop();
  },
  '@newrelic/native-metrics': (): Stop => {
    const metrics = require('@newrelic/native-metrics')();
    if (!metrics.bound) metrics.bind();
    return () => metrics.unbind();
  },
  monitorEventLoopDelay: (): Stop => delayHistogram({}),
  'monitorEventLoopDelay, per iteration': (): Stop => delayHistogram({ samplePerIteration: true }),
  'trace events': (): Stop => {
    const tracing = createTracing({ categories: ['node.environment', 'node.threadpoolwork', 'node.fs.async'] });
    tracing.enable();
    return () => tracing.disable();
  },
  // The same profiler, at the same interval, that the flag starts.
  '--cpu-prof': async (): Promise<Stop> => {
    const session = new Session();
    session.connect();
    await session.post('Profiler.enable');
    await session.post('Profiler.setSamplingInterval', { interval: 1000 });
    await session.post('Profiler.start');
    return () => session.post('Profiler.stop').then(() => session.disconnect());
  },
  'blocked-at': (): Stop => require('blocked-at')(() => {}, { threshold: 50 }).stop,
} satisfies Record<string, () => Stop | Promise<Stop>>;

export type ToolName = keyof typeof TOOLS;
