// `loopscope/prometheus`
import type { Metric as ClientMetric, Registry, RegistryContentType } from 'prom-client';
import { checkAgainst } from '../capture/options';
import { LoopscopeError } from '../errors';
import { SECOND } from '../units';
import { BUCKETS, type Labels, type Metric, measure, type ReadMetric, seriesOf } from './catalog';
import { type Collection, FEED_OPTIONS, type FeedOptions } from './feed';
import { loadPeer } from './peer';
import type { Distribution } from './totals';

export type { Collection };

export interface PrometheusOptions extends FeedOptions {
  /** Default: prom-client's global registry. */
  register?: Registry<RegistryContentType>;
}

interface Sample {
  labels: Labels;
  value: number;
  metricName?: string;
}

const BOUNDS_NS = BUCKETS.map((bound) => Math.round(bound * SECOND));

/** prom-client's own histogram hashes its labels at each observation, which costs more than tracing a task. */
class Buckets implements Distribution {
  private readonly counts = new Float64Array(BUCKETS.length + 1);
  private sumNs = 0;

  constructor(private readonly labels: Labels) {}

  add(ns: number, times: number): void {
    let bucket = 0;
    while (bucket < BOUNDS_NS.length && ns > BOUNDS_NS[bucket]) bucket++;
    this.counts[bucket] += times;
    this.sumNs += ns * times;
  }

  samples(name: string): Sample[] {
    const { labels } = this;
    let count = 0;
    const buckets = Array.from(this.counts, (inBucket, index) => {
      count += inBucket;
      return { metricName: `${name}_bucket`, labels: { ...labels, le: `${BUCKETS[index] ?? '+Inf'}` }, value: count };
    });
    return [
      ...buckets,
      { metricName: `${name}_sum`, labels, value: this.sumNs / SECOND },
      { metricName: `${name}_count`, labels, value: count },
    ];
  }
}

type Kind = ReadMetric['type'] | 'histogram';

function nameOf({ name, unit }: Metric, kind: Kind): string {
  const stem = name.replace(/\.time$/, '').replaceAll('.', '_');
  return `loopscope_${stem}${unit === 's' ? '_seconds' : ''}${kind === 'counter' ? '_total' : ''}`;
}

/** What a registry needs of a metric. */
function toClientMetric(metric: Metric, kind: Kind, samples: (name: string) => Sample[]) {
  const type = kind === 'level' || kind === 'peak' ? 'gauge' : kind;
  const aggregator = kind === 'peak' ? 'max' : 'sum';
  return {
    // An OpenMetrics registry rewrites a counter's name.
    name: nameOf(metric, kind),
    type,
    async get() {
      return { name: this.name, help: metric.help, type, aggregator, values: samples(this.name) };
    },
    // Nothing is ever reset, so that each scraper's windows stand alone.
    reset(): void {},
  };
}

/** Traces this thread's loop, and registers its metrics. They are brought up to date at each scrape. */
export function collectMetrics(options: PrometheusOptions = {}): Collection {
  checkAgainst(options, { ...FEED_OPTIONS, register: { method: 'registerMetric', is: 'a prom-client Registry' } });
  const register: Registry<RegistryContentType> =
    options.register ?? loadPeer('prom-client', () => require('prom-client'), 'register').register;
  if (register.getSingleMetric('loopscope_delay_seconds'))
    throw new LoopscopeError("this registry has loopscope's metrics already");

  // A registry asks each metric in turn, in one go. They all answer from the same moment.
  let isFresh = false;
  const refresh = (): void => {
    if (isFresh) return;
    isFresh = true;
    queueMicrotask(() => {
      isFresh = false;
    });
    feed.catchUp();
  };
  const registered = new Map<string, ReturnType<typeof toClientMetric>>();
  const add = (metric: Metric, kind: Kind, samples: (name: string) => Sample[]): void => {
    const freshSamples = (name: string): Sample[] => {
      refresh();
      return samples(name);
    };
    registered.set(nameOf(metric, kind), toClientMetric(metric, kind, freshSamples));
  };

  const { feed, metrics } = measure(options, (metric) => {
    const series = seriesOf(metric).map((labels) => new Buckets(labels));
    add(metric, 'histogram', (name) => series.flatMap((buckets) => buckets.samples(name)));
    return series;
  });
  for (const metric of metrics) {
    const series = seriesOf(metric);
    add(metric, metric.type, () =>
      metric.read().flatMap((value, index) => (value === undefined ? [] : [{ labels: series[index], value }])),
    );
  }
  for (const metric of registered.values()) register.registerMetric(metric as unknown as ClientMetric);

  return {
    stop(): void {
      feed.stop();
      for (const name of registered.keys()) register.removeSingleMetric(name);
      registered.clear();
    },
  };
}
