// Chooses between the two witnesses of a stall. The profiler sees into native calls, but charges a
// function to its caller when it is inlined or in a builtin with no frame. Probes see every frame,
// but only while JavaScript runs.
import { MS } from '../units';
import { blame, evenly, type WeightedStack } from './culprit';
import { type Evidence, totalWithin } from './evidence';
import { isUsers } from './frames';
import type { Stack } from './observer';
import type { StackResolver } from './stack-resolver';
import { ownTimeNs } from './time-split';

interface Witnesses {
  evidence: Evidence;
  stacks: StackResolver;
}

/** The addon's kSampleIntervalUs. */
export const SAMPLE_NS = 17 * MS;
const SAMPLE_ROUNDING_NS = 1000;
/** Running JavaScript serves an interrupt within microseconds. Later, it has left the native call that was to blame. */
const TIMELY_NS = 0.15 * MS;

function sampled({ evidence, stacks }: Witnesses, fromNs: number, toNs: number): Stack[] {
  const samples = evidence.samples.filter(({ timeNs }) => timeNs >= fromNs && timeNs <= toNs);
  return samples.flatMap(({ timeNs, stack }, index) => {
    // A system call that signals cannot interrupt is sampled once, as it returns, for all of its time.
    const sinceNs = samples[index - 1]?.timeNs ?? fromNs;
    const followsCall = stack.file === '' && timeNs - sinceNs > 3 * SAMPLE_NS;
    const count = followsCall ? Math.min(1000, Math.ceil(ownTimeNs(evidence, sinceNs, timeNs) / SAMPLE_NS)) : 1;
    return Array<Stack>(Math.max(1, count)).fill(stacks.resolve(stack));
  });
}

/** A function that is being entered has taken no time yet. Its caller has, in a loop that V8 does not interrupt. */
function whereTimeWent(stack: Stack, isEntering: boolean): Stack {
  const [, caller] = stack;
  return isEntering && caller && isUsers(caller) && caller.function !== '(anonymous)' && isUsers(stack[0])
    ? stack.slice(1)
    : stack;
}

/** None unless the probes saw most of the time. */
export function probed({ evidence, stacks }: Witnesses, fromNs: number, toNs: number): Stack[] {
  const probes = evidence.probes.filter(({ timeNs }) => timeNs >= fromNs && timeNs <= toNs);
  const timely = probes.filter((probe) => probe.movedNs <= TIMELY_NS);
  const unseenNs = Math.max(0, toNs - (probes.at(-1)?.timeNs ?? fromNs) - 10 * MS - (toNs - fromNs) / 32);
  const lateNs = probes.reduce(
    (sum, probe) => sum + (probe.movedNs > TIMELY_NS ? Math.min(probe.movedNs, probe.timeNs - fromNs) : 0),
    0,
  );
  const missedNs = lateNs + unseenNs - totalWithin(evidence.pauses, fromNs, toNs);
  if (timely.length * 3 < probes.length || missedNs > (toNs - fromNs) / 2) return [];
  return timely.flatMap(({ stack, isEntering }) => (stack ? [whereTimeWent(stacks.resolve(stack), isEntering)] : []));
}

/** Whether the probes found the time in a function that the samples' culprit calls, or where those name none. */
function seeDeeper(probes: readonly Stack[], samples: readonly Stack[]): boolean {
  const [inner, outer] = [probes, samples].map((stacks) => blame(evenly(stacks), false));
  const depthOf = (frame: typeof inner.culprit): number =>
    inner.stack.findIndex((each) => each.function === frame?.function && each.file === frame.file);
  if (!inner.culprit) return false;
  // Probes also gather where a function is entered, as at a call of Node's, however little time goes there.
  return !outer.culprit || (depthOf(inner.culprit) === 0 && depthOf(outer.culprit) > 0);
}

/** The stacks that can be trusted to show what ran between two moments. */
export function trustedStacks(witnesses: Witnesses, fromNs: number, toNs: number): Stack[] {
  const samples = sampled(witnesses, fromNs, toNs);
  const probes = probed(witnesses, fromNs, toNs);
  // A profile may not have been harvested yet, as in a hang.
  return samples.length * 3 < probes.length || (probes.length >= 3 && seeDeeper(probes, samples)) ? probes : samples;
}

/** The stack that set off each major pause, weighing as many samples as the pause kept from being taken. */
export function pauseTriggers({ evidence, stacks }: Witnesses, fromNs: number, toNs: number): WeightedStack[] {
  return evidence.pauses.flatMap((pause) => {
    const withinNs = totalWithin([pause], fromNs, toNs);
    if (pause.kind !== 'major' || withinNs === 0) return [];
    const sample = evidence.samples.find(
      ({ timeNs }) => timeNs + SAMPLE_ROUNDING_NS > pause.startNs && timeNs < pause.startNs + pause.durationNs,
    );
    return sample ? [{ stack: stacks.resolve(sample.stack), weight: withinNs / SAMPLE_NS }] : [];
  });
}

/** The stacks of the probes that were asked for between two moments, however late they came. */
export function aftermaths({ evidence, stacks }: Witnesses, fromNs: number, toNs: number): Stack[] {
  return evidence.probes.flatMap(({ timeNs, lateNs, stack }) =>
    stack && timeNs > fromNs && timeNs - lateNs < toNs ? [stacks.resolve(stack)] : [],
  );
}
