// Tells one long callback from a queue that never empties, by what changed between probes.
import { MS } from '../units';
import { heaviest } from './culprit';
import type { Evidence, Probe } from './evidence';
import { ownTimeNs } from './time-split';

export type ActivityKind = 'long-callback' | 'many-callbacks' | 'promise-starvation' | 'nexttick-starvation';

/** A part of a stall in which the loop did one kind of thing. */
export interface Activity {
  kind: ActivityKind;
  fromNs: number;
  toNs: number;
  /** The callbacks or jobs that were counted, and in how much of its time. */
  count: number;
  countedNs: number;
}

/** Twice the pace of the probes: a longer silence means that JavaScript was not running. */
const SILENCE_NS = 20 * MS;

/** Whether the probe had to wait for a native call, and not merely for the collector. */
function followsNativeCall(evidence: Evidence, sinceNs: number, { movedNs, lateNs, timeNs }: Probe): boolean {
  return movedNs > SILENCE_NS / 2 && ownTimeNs(evidence, Math.max(sinceNs, timeNs - lateNs), timeNs) > SILENCE_NS / 2;
}

function between(before: Probe, after: Probe): [ActivityKind, number] {
  const checkpoints = after.checkpoints - before.checkpoints;
  const jobs = after.jobs - before.jobs;
  if (checkpoints === 0) {
    if (jobs > 0) return ['promise-starvation', jobs];
    // Between two ticks the id is 0.
    const isNewTick =
      after.underTicks && !after.inMicrotasks && (after.asyncId !== before.asyncId || after.asyncId === 0);
    return [isNewTick ? 'nexttick-starvation' : 'long-callback', 0];
  }
  // Ticks and promises that keep queuing each other empty both queues again and again, yet never return.
  const alternates =
    before.underTicks && after.underTicks && after.nativeCalls === before.nativeCalls && jobs >= checkpoints - 1;
  if (alternates && jobs > 0) return ['promise-starvation', jobs];
  return ['many-callbacks', checkpoints];
}

function activitiesOf(evidence: Evidence, startNs: number, endNs: number): Activity[] {
  // A probe that finds no stack may be followed at once by one that does. Nothing has changed between those.
  const probes = evidence.probes
    .filter(({ timeNs }) => timeNs > startNs && timeNs <= endNs)
    .filter(({ timeNs, lateNs }, index, all) => lateNs > 0 || index === 0 || timeNs - all[index - 1].timeNs > MS);
  const activities: Activity[] = [];
  const extend = (kind: ActivityKind, toNs: number, count: number): void => {
    const last = activities.at(-1);
    const activity = last?.kind === kind ? last : { kind, fromNs: last?.toNs ?? startNs, toNs, count: 0, countedNs: 0 };
    if (activity !== last) activities.push(activity);
    activity.toNs = toNs;
    activity.count += count;
  };
  probes.forEach((probe, index) => {
    const before = probes[index - 1];
    if (followsNativeCall(evidence, before?.timeNs ?? startNs, probe)) {
      extend('long-callback', probe.timeNs, 0);
    } else if (before) {
      const [kind, count] = between(before, probe);
      extend(kind, probe.timeNs, count);
      activities[activities.length - 1].countedNs += probe.timeNs - before.timeNs;
    }
  });
  // Probes grow sparser as a stall goes on.
  const isSilent = ownTimeNs(evidence, probes.at(-1)?.timeNs ?? startNs, endNs) > SILENCE_NS + (endNs - startNs) / 32;
  extend(isSilent ? 'long-callback' : (activities.at(-1)?.kind ?? 'long-callback'), endNs, 0);
  return activities;
}

/**
 * What made the stall. Under load a backlog of innocent callbacks builds up behind the guilty
 * one, so anything else that is nearly a stall by itself outranks that backlog.
 */
export function mainActivity(evidence: Evidence, startNs: number, endNs: number, thresholdNs: number): Activity {
  const activities = activitiesOf(evidence, startNs, endNs);
  const lengthOf = (activity: Activity): number => activity.toNs - activity.fromNs;
  const totalOf = (kind: ActivityKind): number =>
    activities.reduce((sum, each) => sum + (each.kind === kind ? lengthOf(each) : 0), 0);
  const longest = heaviest(
    activities.filter(({ kind }) => kind !== 'many-callbacks'),
    lengthOf,
  );
  const isGuilty = longest && lengthOf(longest) >= Math.max(thresholdNs * 0.6, (endNs - startNs) / 4);
  const kinds = new Set(activities.map((activity) => activity.kind));
  const kind = isGuilty ? longest.kind : (heaviest(kinds, totalOf) ?? 'long-callback');
  if (isGuilty && lengthOf(longest) > totalOf(kind) / 2) return longest;

  const parts = activities.filter((activity) => activity.kind === kind);
  const sum = (key: 'count' | 'countedNs'): number => parts.reduce((total, part) => total + part[key], 0);
  return {
    kind,
    fromNs: parts[0].fromNs,
    toNs: parts[parts.length - 1].toNs,
    count: sum('count'),
    countedNs: sum('countedNs'),
  };
}
