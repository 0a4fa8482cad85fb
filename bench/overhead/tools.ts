// Each tool can be switched on and off, so that one process measures it against its own baseline.
import { Session } from 'node:inspector/promises';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { createTracing } from 'node:trace_events';
import type { TraceOptions } from '../../lib';

const { trace }: typeof import('../../lib') = require('loopscope');

type Stop = () => unknown;

export const TRACE_FILE = 'bench.loopscope';

function loopscope(options: TraceOptions): Stop {
  const tracer = trace({ file: TRACE_FILE, ...options });
  return () => tracer.stop();
}

function delayHistogram(options: object): Stop {
  const histogram = monitorEventLoopDelay(options);
  histogram.enable();
  return () => histogram.disable();
}

export const TOOLS = {
  'no tracing': (): Stop => () => {},
  loopscope: (): Stop => loopscope({}),
  'loopscope, profiler on': (): Stop => loopscope({ profile: true }),
  'loopscope, microtasks on': (): Stop => loopscope({ microtasks: true }),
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
