import { overlapNs } from './context';
import { type Evidence, totalWithin } from './evidence';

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
  const offCpuNs = clamp(Math.max(oversleptNs, (awakeNs - (last.runningNs - first.runningNs)) * scale), durationNs);
  const deniedNs = Math.max(
    oversleptNs,
    (last.runnableNs - first.runnableNs) * scale,
    (last.frozenNs - first.frozenNs) * scale,
  );
  const descheduledNs = clamp(deniedNs, offCpuNs);
  // A pause waits for its helper threads, which is no blocking of the program's.
  const gcNs = clamp(pausedNs, durationNs - descheduledNs);
  const blockedNs = clamp(offCpuNs - descheduledNs - gcNs, durationNs - descheduledNs - gcNs);
  return { cpuNs: durationNs - gcNs - blockedNs - descheduledNs, ...(seesGc && { gcNs }), blockedNs, descheduledNs };
}
