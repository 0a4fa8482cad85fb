// `loopscope/otel`
import type { BatchObservableResult, Meter } from '@opentelemetry/api';
import { checkAgainst } from '../capture/options';
import { SECOND } from '../units';
import { BUCKETS, type Metric, measure, seriesOf } from './catalog';
import { type Collection, FEED_OPTIONS, type FeedOptions } from './feed';
import { loadPeer } from './peer';
import type { Distribution } from './totals';

export type { Collection };

export interface OtelOptions extends FeedOptions {
  /** Default: a meter of the global provider, which must have been set by then. */
  meter?: Meter;
}

const CREATORS = {
  counter: 'createObservableCounter',
  level: 'createObservableUpDownCounter',
  peak: 'createObservableGauge',
} as const;

const nameOf = ({ name, convention }: Metric): string => convention?.name ?? `loopscope.${name}`;

function globalMeter(): Meter {
  const { metrics } = loadPeer('@opentelemetry/api', () => require('@opentelemetry/api'), 'meter');
  return metrics.getMeter('loopscope', require('../../package.json').version);
}

function makeHistogram(meter: Meter, metric: Metric): Distribution[] {
  const histogram = meter.createHistogram(nameOf(metric), {
    description: metric.help,
    unit: metric.unit,
    advice: { explicitBucketBoundaries: [...BUCKETS] },
  });
  return seriesOf(metric).map((attributes) => ({
    add(ns, times): void {
      for (let left = times; left > 0; left--) histogram.record(ns / SECOND, attributes);
    },
  }));
}

/** Traces this thread's loop, and reports its metrics to a meter. They are brought up to date at each collection. */
export function collectMetrics(options: OtelOptions = {}): Collection {
  checkAgainst(options, {
    ...FEED_OPTIONS,
    meter: { method: 'addBatchObservableCallback', is: 'an OpenTelemetry Meter' },
  });
  const meter = options.meter ?? globalMeter();
  const { feed, metrics } = measure(options, (metric) => makeHistogram(meter, metric));
  const instruments = metrics.map((metric) =>
    meter[CREATORS[metric.type]](nameOf(metric), { description: metric.help, unit: metric.unit }),
  );
  const series = metrics.map((metric) => seriesOf(metric, metric.convention?.label));

  // The SDK runs callbacks before it reads histograms, so what catching up records is in the same collection.
  const observe = (result: BatchObservableResult): void => {
    feed.catchUp();
    metrics.forEach((metric, at) => {
      for (const [index, value] of metric.read().entries()) {
        if (value !== undefined) result.observe(instruments[at], value, series[at][index]);
      }
    });
  };
  meter.addBatchObservableCallback(observe, instruments);

  return {
    stop(): void {
      meter.removeBatchObservableCallback(observe, instruments);
      feed.stop();
    },
  };
}
