import { Histogram } from '../analysis/histogram';
import type { LoopInfo, LoopObserver } from '../analysis/observer';
import { type GcEvent, type LostEvent, PHASES, type StallEvent } from '../events';
import { Flag, PhaseId } from '../format/records';
import type { Findings, Occurrence } from './findings';
import type { LoopSummary, StartupSummary } from './types';

/** Sums up one loop, in constant memory. */
export class LoopSummarizer implements LoopObserver {
  lostEvents = 0;
  private readonly busyByPhase = PHASES.map(() => new Histogram());
  private readonly delays = new Histogram();
  private readonly pauses = { count: 0, totalNs: 0, maxNs: 0 };
  private waitNs = 0;
  private startupNs = 0;
  private stalls = 0;
  private longestStartup: StallEvent | undefined;
  private unfinished: StallEvent | undefined;
  private lastHandles: Record<string, number> | undefined;

  constructor(
    private readonly info: LoopInfo,
    private readonly findings: Findings,
  ) {}

  phase(phase: number, _startNs: number, durationNs: number, waitNs: number): void {
    this.busyByPhase[phase].add(durationNs - waitNs);
    this.waitNs += waitNs;
  }

  delay(_startNs: number, durationNs: number): void {
    this.delays.add(durationNs, durationNs);
  }

  startup(_startNs: number, durationNs: number): void {
    this.startupNs += durationNs;
  }

  stall(stall: StallEvent): void {
    this.unfinished = stall.ongoing && !stall.startup ? stall : undefined;
    if (stall.startup) {
      if (stall.durationNs > (this.longestStartup?.durationNs ?? 0)) this.longestStartup = stall;
    } else if (!stall.ongoing) {
      this.stalls++;
      this.findings.add(this.occurrenceOf(stall));
    }
  }

  gc({ durationNs }: GcEvent): void {
    this.pauses.count++;
    this.pauses.totalNs += durationNs;
    this.pauses.maxNs = Math.max(this.pauses.maxNs, durationNs);
  }

  handles(_timeNs: number, counts: Record<string, number>): void {
    this.lastHandles = counts;
  }

  lost({ count }: LostEvent): void {
    this.lostEvents += count;
  }

  /** The stall that it is in, which is not among the findings yet. */
  provisional(): Occurrence[] {
    return this.unfinished ? [this.occurrenceOf(this.unfinished)] : [];
  }

  summarizeStartup(): StartupSummary[] {
    const { pid, threadId } = this.info;
    const culprit = this.longestStartup?.culprit;
    return this.startupNs > 0 ? [{ pid, threadId, durationNs: this.startupNs, ...(culprit && { culprit }) }] : [];
  }

  summarize(fromNs: number, toNs: number): LoopSummary {
    const { pid, threadId, ended, flags, stallThresholdNs } = this.info;
    const { waitNs, delays } = this;
    const phases = PHASES.map((name, index) => [name, this.busyByPhase[index]] as const)
      .filter(([, busy]) => busy.count > 0)
      .map(([name, busy]) => [name, { count: busy.count, totalNs: busy.totalNs, ...busy.percentiles() }]);
    const startNs = Math.max(this.info.startNs, fromNs);
    return {
      pid,
      threadId,
      startNs,
      durationNs: Math.max(0, Math.min(this.info.endNs, toNs) - startNs),
      iterations: this.busyByPhase[PhaseId.poll].count,
      utilization: delays.totalNs / Math.max(1, delays.totalNs + waitNs),
      waitNs,
      ...(ended && { ended }),
      exact: !(flags & Flag.portable),
      stallThresholdNs,
      delay: delays.percentiles(waitNs),
      stalls: this.stalls + this.provisional().length,
      phases: Object.fromEntries(phases),
      ...(flags & Flag.probes ? { gc: { ...this.pauses } } : {}),
      ...(this.lastHandles && { handles: this.lastHandles }),
    };
  }

  private occurrenceOf(stall: StallEvent): Occurrence {
    return { ...stall, pid: this.info.pid, threadId: this.info.threadId };
  }
}
