// Decides a stall's cause and culprit from the evidence.
import type { Frame, Phase, StallCause } from '../events';
import { MS } from '../units';
import { type Activity, mainActivity } from './activity';
import { type Blame, blame, blameJob, evenly, heaviest } from './culprit';
import { type Evidence, totalWithin } from './evidence';
import { isRuntime } from './frames';
import type { Stack } from './observer';
import type { StackResolver } from './stack-resolver';
import { ownTimeNs, splitTime, type TimeSplit } from './time-split';
import { pauseTriggers, probed, SAMPLE_NS, trustedStacks } from './trusted-stacks';

export interface Diagnosis {
  cause: StallCause;
  culprit?: Frame;
  stack: Frame[];
  callbacks?: number;
  inNativeCall?: true;
}

export interface Suspect {
  phase: Phase;
  ongoing: boolean;
  isProfiled: boolean;
  startNs: number;
  endNs: number;
  thresholdNs: number;
  split: TimeSplit;
  evidence: Evidence;
  stacks: StackResolver;
}

/** About twice what reading a small file that is cached takes on a slow machine. */
const READ_NS = 40_000;

/** Cached files are read on the CPU, so being blocked is not the only sign of synchronous I/O. */
function isInSyncIo(stack: Stack): boolean {
  const end = stack.findIndex((frame) => !isRuntime(frame));
  return stack
    .slice(0, end < 0 ? undefined : end)
    .some((frame) => frame.function.endsWith('Sync') && /^node:(internal\/)?(fs|child_process)\b/.test(frame.file));
}

/** Probes seldom land inside a short call. But one callback that reads this often does little else. */
function keepsReading({ usage }: Evidence, { kind, fromNs, toNs }: Activity): boolean {
  const counted = usage.filter(({ timeNs, readCalls }) => readCalls > 0 && timeNs >= fromNs && timeNs <= toNs);
  if (kind !== 'long-callback' || counted.length < 2) return false;
  const [first, last] = [counted[0], counted[counted.length - 1]];
  return (last.readCalls - first.readCalls) * READ_NS > Math.max(MS, last.runningNs - first.runningNs);
}

/** The longest time in which JavaScript did not run, and how much of it was not the collector's: one native call. */
function longestSilence({ evidence, startNs, endNs }: Suspect): { durationNs: number; ownNs: number } {
  const probes = evidence.probes.filter((probe) => probe.timeNs > startNs && probe.timeNs - probe.lateNs < endNs);
  const silences = probes.map(({ timeNs, lateNs }) => [Math.max(startNs, timeNs - lateNs), Math.min(endNs, timeNs)]);
  silences.push([Math.min(endNs, probes.at(-1)?.timeNs ?? startNs), endNs]);
  const [fromNs, toNs] = heaviest(silences, ([from, to]) => to - from) ?? [endNs, endNs];
  return { durationNs: toNs - fromNs, ownNs: ownTimeNs(evidence, fromNs, toNs) };
}

function isGarbageCollection(suspect: Suspect): boolean {
  const { evidence, startNs, endNs, thresholdNs, split } = suspect;
  // Any busy loop is full of small scavenges. They are its own cost, even when a crowded machine draws them out a little.
  const large = evidence.pauses.filter(
    ({ kind, runningNs, durationNs }) =>
      kind !== 'minor' || runningNs >= thresholdNs / 10 || durationNs >= thresholdNs / 2,
  );
  const largeShare = totalWithin(large, startNs, endNs) / Math.max(1, totalWithin(evidence.pauses, startNs, endNs));
  const scheduledNs = endNs - startNs - (split.descheduledNs ?? 0);
  const share = (largeShare * (split.gcNs ?? 0)) / scheduledNs;
  // So are the pauses inside one native call that builds a large result, such as JSON.parse.
  const nativeNs = longestSilence(suspect).ownNs;
  return (
    share >= 0.45 && nativeNs < thresholdNs * 0.6 && (share >= 0.8 || nativeNs < Math.max(scheduledNs * 0.15, 12 * MS))
  );
}

function wasDescheduled({ phase, split, evidence, startNs, endNs, thresholdNs }: Suspect, activity: Activity): boolean {
  const share = (split.descheduledNs ?? 0) / (endNs - startNs);
  if (share < 0.5 || share >= 0.95) return share >= 0.5;
  // One piece of work that is a good part of a stall by itself has more to answer for than the machine.
  const isBacklog = activity.kind === 'many-callbacks';
  const { cpuNs = 0, gcNs = 0 } = splitTime(evidence, activity.fromNs, activity.toNs, true);
  if (!isBacklog && cpuNs + gcNs >= thresholdNs * 0.4) return false;
  // So has a rest that is a whole stall, unless it is only the I/O that built up meanwhile.
  return (endNs - startNs) * (1 - share) < thresholdNs || (share >= 0.7 && isBacklog && phase === 'poll');
}

function causeOf(suspect: Suspect, activity: Activity, stacks: readonly Stack[]): StallCause {
  if (isGarbageCollection(suspect)) return 'gc';
  const { blockedNs = 0, descheduledNs = 0 } = suspect.split;
  const ownNs = Math.min(suspect.endNs - suspect.startNs - descheduledNs, activity.toNs - activity.fromNs);
  // Time that a virtual machine's host takes also looks like blocking, so callbacks seen running must not get the blame.
  const mayBlock =
    activity.kind === 'long-callback' || stacks.filter((stack) => stack[0].file === '').length * 4 >= stacks.length;
  if ((mayBlock && blockedNs >= ownNs / 2) || stacks.filter(isInSyncIo).length * 2 > stacks.length) return 'sync-io';
  return !suspect.isProfiled && keepsReading(suspect.evidence, activity) ? 'sync-io' : activity.kind;
}

/** A short stall's few samples may all fall between two jobs. Then one probe inside a job is enough. */
function blameStarvation(suspect: Suspect, { fromNs, toNs }: Activity, stacks: readonly Stack[]): Blame {
  const found = blameJob(evenly(stacks));
  return found.culprit ? found : blameJob(evenly([...stacks, ...probed(suspect, fromNs, toNs)]));
}

export function diagnose(suspect: Suspect): Diagnosis {
  const { evidence, startNs, endNs, thresholdNs } = suspect;
  const isWithin = (item: { timeNs: number }): boolean => item.timeNs > startNs && item.timeNs <= endNs;
  const probes = evidence.probes.filter(isWithin);
  const activity = mainActivity(evidence, startNs, endNs, thresholdNs);
  if (wasDescheduled(suspect, activity)) return { cause: 'descheduled', stack: [] };
  const stacks = trustedStacks(suspect, activity.fromNs, activity.toNs);
  const cause = causeOf(suspect, activity, stacks);
  // With no probe, silence means a native call only if the watchdog was there to ask.
  const wasWatched = probes.length > 1 || evidence.usage.some(isWithin) || evidence.samples.some(isWithin);
  // The profiler sees any call of the program's that blocks. Without one, the thread waited for a lock of Node's.
  const wasOutsideJavaScript =
    suspect.isProfiled && !suspect.ongoing && !evidence.samples.some(isWithin) && stacks.length === 0;
  if (cause === 'sync-io' && wasOutsideJavaScript) return { cause: 'unknown', stack: [] };
  if (cause === 'long-callback' && !wasWatched) return { cause: 'unknown', stack: [] };

  const weighted = evenly(cause === 'gc' ? trustedStacks(suspect, startNs, endNs) : stacks);
  if (cause === 'gc') weighted.push(...pauseTriggers(suspect, startNs, endNs));
  const isOnePiece = cause === 'long-callback' || cause === 'sync-io';
  // A few samples from one end of a stall say nothing of the rest. A hang's come later.
  const expected = Math.min(200, ownTimeNs(evidence, activity.fromNs, activity.toNs) / SAMPLE_NS);
  const isThin = isOnePiece && !suspect.ongoing && stacks.length < expected / 4;
  const isStarvation = cause === 'promise-starvation' || cause === 'nexttick-starvation';
  const { culprit, stack } = isStarvation
    ? blameStarvation(suspect, activity, stacks)
    : blame(isThin ? [] : weighted, !isOnePiece);
  const isCounted = cause === activity.kind && activity.count > 0;
  return {
    cause,
    ...(culprit && { culprit: { ...culprit } }),
    stack: stack.map((frame) => ({ ...frame })),
    ...(cause === 'long-callback' &&
      longestSilence(suspect).durationNs > Math.max(20 * MS, (activity.toNs - activity.fromNs) / 3) && {
        inNativeCall: true,
      }),
    ...(isCounted && {
      callbacks: Math.round((activity.count * (activity.toNs - activity.fromNs)) / activity.countedNs),
    }),
  };
}
