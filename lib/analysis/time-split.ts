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
  const first = evidence.usage.findLast((usage) => usage.timeNs <= startNs) ?? evidence.usage[0];
  const last = evidence.usage.find((usage) => usage.timeNs >= endNs) ?? evidence.usage.at(-1);
  const oversleptNs = totalWithin(evidence.oversleeps, startNs, endNs);
  const coveredNs =
    first && last ? overlapNs(first.timeNs, last.timeNs, startNs + oversleptNs, endNs) + oversleptNs : 0;
  if (!first || !last || coveredNs < durationNs / 2) return gc;

  // The readings lie a few milliseconds outside the stall. In those the loop slept, which is known,
  // or computed, so the time off the CPU that remains is the stall's.
  const scale = durationNs / coveredNs;
  const awakeNs = last.timeNs - first.timeNs - (last.waitNs - first.waitNs);
  const stoppedNs = Math.max(oversleptNs, frozenWithin(evidence.usage, startNs, endNs));
  const offCpuNs = clamp(Math.max(stoppedNs, (awakeNs - (last.runningNs - first.runningNs)) * scale), durationNs);
  const deniedNs = Math.max(stoppedNs, (last.runnableNs - first.runnableNs) * scale);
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
