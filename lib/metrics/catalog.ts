// Every metric, once, for both systems. Each label takes its values from a fixed list.
import { GC_KINDS, PHASES, STALL_CAUSES, TASK_KINDS } from '../events';
import { SECOND } from '../units';
import { Feed, type FeedOptions } from './feed';
import { type Distribution, Totals } from './totals';

export interface Metric {
  /** OpenTelemetry's name, after `loopscope.`. Prometheus's is made from it. */
  name: string;
  /** `s`, or what is counted, in braces. */
  unit: string;
  help: string;
  /** A metric with no label has one series. */
  label?: { name: string; values: readonly string[] };
  /** Its names in OpenTelemetry's conventions, where the meaning is the same. */
  convention?: { name: string; label: string };
}

export interface ReadMetric extends Metric {
  /** A `level` adds up across instances and a `peak` does not. */
  type: 'counter' | 'level' | 'peak';
  needs?: 'hasPool' | 'hasProbes';
  /** A value for each series, undefined where it is unknown. */
  read(totals: Totals, feed: Feed): ReadonlyArray<number | undefined>;
}

/** In seconds. The first makes an idle loop's percentiles read near zero. */
export const BUCKETS: readonly number[] = [
  0.0001, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30,
];

const BY_TASK_KIND = { name: 'kind', values: TASK_KINDS };
const BY_CAUSE = { name: 'cause', values: STALL_CAUSES };
const BY_GC_KIND = { name: 'kind', values: GC_KINDS };

const DELAY: Metric = {
  name: 'delay',
  unit: 's',
  help: 'Length of the busy stretch that each 10 ms of time fell in; 0 while the loop slept',
};
const POOL_WAIT: Metric = {
  name: 'pool.wait',
  unit: 's',
  help: 'Time that each finished task spent queued for the thread pool',
  label: BY_TASK_KIND,
};

const seconds = (values: Iterable<number>): number[] => Array.from(values, (ns) => ns / SECOND);

const READ_METRICS: readonly ReadMetric[] = [
  {
    name: 'loop.time',
    type: 'counter',
    unit: 's',
    help: 'Time that the event loop was active or idle, after start-up',
    label: { name: 'state', values: ['active', 'idle'] },
    convention: { name: 'nodejs.eventloop.time', label: 'nodejs.eventloop.state' },
    read: ({ activeNs, idleNs }) => seconds([activeNs, idleNs]),
  },
  {
    name: 'phase.time',
    type: 'counter',
    unit: 's',
    help: 'Busy time in each phase of the event loop',
    label: { name: 'phase', values: PHASES },
    read: ({ phaseNs }) => seconds(phaseNs),
  },
  {
    name: 'iterations',
    type: 'counter',
    unit: '{iteration}',
    help: 'Iterations of the event loop',
    read: ({ iterations }) => [iterations],
  },
  {
    name: 'stalls',
    type: 'counter',
    unit: '{stall}',
    help: 'Delays of at least the stall threshold',
    label: BY_CAUSE,
    read: ({ stalls }) => [...stalls],
  },
  {
    name: 'stall.time',
    type: 'counter',
    unit: 's',
    help: 'Time in stalls',
    label: BY_CAUSE,
    read: ({ stallNs }) => seconds(stallNs),
  },
  {
    name: 'gc.pauses',
    type: 'counter',
    unit: '{pause}',
    help: 'Pauses for garbage collection',
    label: BY_GC_KIND,
    needs: 'hasProbes',
    read: ({ pauses }) => [...pauses],
  },
  {
    name: 'gc.time',
    type: 'counter',
    unit: 's',
    help: 'Time paused for garbage collection',
    label: BY_GC_KIND,
    needs: 'hasProbes',
    read: ({ pauseNs }) => seconds(pauseNs),
  },
  {
    name: 'pool.run.time',
    type: 'counter',
    unit: 's',
    help: 'Time that finished tasks ran on the thread pool',
    label: BY_TASK_KIND,
    needs: 'hasPool',
    read: ({ runNs }) => seconds(runNs),
  },
  {
    name: 'pool.tasks',
    type: 'level',
    unit: '{task}',
    help: 'Tasks in the thread pool now',
    label: { name: 'state', values: ['queued', 'running'] },
    needs: 'hasPool',
    read: (_, { poolNow }) => [poolNow?.queued, poolNow?.running],
  },
  {
    name: 'pool.threads',
    type: 'level',
    unit: '{thread}',
    help: 'Size of the thread pool',
    needs: 'hasPool',
    read: (_, { poolNow }) => [poolNow?.size || undefined],
  },
  {
    name: 'pool.oldest_wait',
    type: 'peak',
    unit: 's',
    help: 'How long the oldest queued task has waited so far',
    needs: 'hasPool',
    read: (_, { oldestWaitNs }) => seconds([oldestWaitNs]),
  },
  {
    name: 'lost_events',
    type: 'counter',
    unit: '{event}',
    help: 'Events that were dropped, and are missing from the other metrics',
    read: ({ lostEvents }) => [lostEvents],
  },
];

export type Labels = Record<string, string>;

/** The labels of each of a metric's series. */
export function seriesOf({ label }: Metric, labelName = label?.name ?? ''): Labels[] {
  return label ? label.values.map((value) => ({ [labelName]: value })) : [{}];
}

export interface Measurements {
  feed: Feed;
  /** Those that can be measured here: the others are left out, and not reported as zero. */
  metrics: Array<Omit<ReadMetric, 'read'> & { read(): ReturnType<ReadMetric['read']> }>;
}

/** Starts tracing. `makeHistogram` gives a distribution for each of a metric's series. */
export function measure(options: FeedOptions, makeHistogram: (metric: Metric) => Distribution[]): Measurements {
  const waits: Distribution[] = [];
  const totals = new Totals(makeHistogram(DELAY)[0], waits);
  const feed = new Feed(totals, options);
  if (feed.hasPool) waits.push(...makeHistogram(POOL_WAIT));
  const available = READ_METRICS.filter(({ needs }) => !needs || feed[needs]);
  return { feed, metrics: available.map((metric) => ({ ...metric, read: () => metric.read(totals, feed) })) };
}
