import { overlapNs } from './context';
import { type Evidence, type Pause, totalWithin, type Usage } from './evidence';

export interface TimeSplit {
  cpuNs?: number;
  gcNs?: number;
  blockedNs?: number;
  descheduledNs?: number;
}

const clamp = (value: number, most: number): number => Math.round(Math.max(0, Math.min(value, most)));

/** Divides a stall's time between computing, collecting garbage, being blocked and waiting for a core. */
export function splitTime(evidence: Evidence, startNs: number, endNs: number, seesGc: boolean): TimeSplit {
  const durationNs = endNs - startNs;
  const pausedNs = clamp(totalWithin(evidence.pauses, startNs, endNs), durationNs);
  const gc = seesGc ? { gcNs: pausedNs } : {};
  const readings = readingsAround(evidence.usage, startNs, endNs);
  if (readings.length === 0) return gc;
  const oversleptNs = totalWithin(evidence.oversleeps, startNs, endNs);
  const coveredNs =
    overlapNs(readings[0].timeNs, readings[readings.length - 1].timeNs, startNs + oversleptNs, endNs) + oversleptNs;
  if (coveredNs < durationNs / 2) return gc;

  const measured = offCpuWithin(readings, startNs, endNs);
  const scale = durationNs / coveredNs;
  const stoppedNs = Math.max(oversleptNs, frozenWithin(readings, startNs, endNs));
  const offCpuNs = clamp(Math.max(stoppedNs, measured.offCpuNs * scale), durationNs);
  const deniedNs = Math.max(stoppedNs, measured.runnableNs * scale);
  const descheduledNs = clamp(deniedNs, offCpuNs);
  const gcRunningNs = clamp(runningWithin(evidence.pauses, startNs, endNs), durationNs - offCpuNs);
  // A pause also waits for its helper threads, which is no blocking of the program's.
  const gcWaitingNs = clamp(pausedNs - gcRunningNs, offCpuNs - descheduledNs);
  return {
    cpuNs: durationNs - offCpuNs - gcRunningNs,
    ...(seesGc && { gcNs: gcRunningNs + gcWaitingNs }),
    blockedNs: offCpuNs - descheduledNs - gcWaitingNs,
    descheduledNs,
  };
}

/** From the last reading before a time to the first one after it. */
function readingsAround(usage: readonly Usage[], startNs: number, endNs: number): Usage[] {
  const first = usage.findLastIndex(({ timeNs }) => timeNs <= startNs);
  const last = usage.findIndex(({ timeNs }) => timeNs >= endNs);
  return usage.slice(Math.max(0, first), last < 0 ? undefined : last + 1);
}

/** The time awake but off the CPU, and waiting for a core, without what the outer readings saw outside the stall. */
function offCpuWithin(
  readings: readonly Usage[],
  startNs: number,
  endNs: number,
): { offCpuNs: number; runnableNs: number } {
  const total = { offCpuNs: 0, runnableNs: 0 };
  for (let index = 1; index < readings.length; index++) {
    const [before, after] = [readings[index - 1], readings[index]];
    const insideNs = overlapNs(before.timeNs, after.timeNs, startNs, endNs);
    const awakeNs = after.timeNs - before.timeNs - (after.waitNs - before.waitNs);
    const offCpuNs = awakeNs - (after.runningNs - before.runningNs);
    const runnableNs = after.runnableNs - before.runnableNs;
    // Outside a stall a loop seldom blocks, but it waits for a core as much as inside.
    const outsideNs = awakeNs > insideNs ? clamp(runnableNs, offCpuNs) * (1 - insideNs / awakeNs) : 0;
    total.offCpuNs += Math.min(offCpuNs - outsideNs, insideNs);
    // A wait for a core is counted when it ends, so it may have begun several readings earlier.
    total.runnableNs += Math.min(runnableNs - outsideNs, Math.min(after.timeNs, endNs) - startNs);
  }
  return total;
}

/** A freeze ends at the reading that reports it. */
function frozenWithin(usage: readonly Usage[], fromNs: number, toNs: number): number {
  return usage.reduce((sum, { timeNs, frozenNs }, index) => {
    const lengthNs = index === 0 ? 0 : frozenNs - usage[index - 1].frozenNs;
    return lengthNs > 0 ? sum + overlapNs(timeNs - lengthNs, timeNs, fromNs, toNs) : sum;
  }, 0);
}

function runningWithin(pauses: readonly Pause[], fromNs: number, toNs: number): number {
  return pauses.reduce(
    (sum, pause) => sum + (totalWithin([pause], fromNs, toNs) * pause.runningNs) / Math.max(1, pause.durationNs),
    0,
  );
}

/** The time between two moments that was the program's own, to compute or to block in. */
export function ownTimeNs(evidence: Evidence, fromNs: number, toNs: number): number {
  const { gcNs = 0, descheduledNs = 0 } = splitTime(evidence, fromNs, toNs, true);
  return Math.max(0, toNs - fromNs - gcNs - descheduledNs);
}
