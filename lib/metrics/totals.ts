import type { TaskRecord } from '../analysis/observer';
import { GC_KINDS, type GcEvent, type LostEvent, PHASES, STALL_CAUSES, type StallEvent, TASK_KINDS } from '../events';
import { PhaseId, TaskFlag } from '../format/records';
import { MS } from '../units';
import type { Sink } from './feed';

/** One series of a histogram. */
export interface Distribution {
  add(ns: number, times: number): void;
}

/**
 * Delay is weighted by time, and neither Prometheus nor OpenTelemetry has weights. So every this
 * much of the loop's time is one observation: of the stretch that it fell in, or of 0 if it was sleep.
 */
const OBSERVATION_NS = 10 * MS;

const zeros = (names: readonly string[]): Float64Array => new Float64Array(names.length);

/** Running totals, which are never reset. Each array is indexed as its list of names in events.ts. */
export class Totals implements Sink {
  readonly phaseNs = zeros(PHASES);
  readonly stalls = zeros(STALL_CAUSES);
  readonly stallNs = zeros(STALL_CAUSES);
  readonly pauses = zeros(GC_KINDS);
  readonly pauseNs = zeros(GC_KINDS);
  readonly runNs = zeros(TASK_KINDS);
  activeNs = 0;
  idleNs = 0;
  iterations = 0;
  lostEvents = 0;
  // Time that has not yet added up to an observation.
  private unobservedActiveNs = 0;
  private unobservedIdleNs = 0;

  constructor(
    private readonly delays: Distribution,
    private readonly waitsByKind: readonly Distribution[],
  ) {}

  busy(phase: number, durationNs: number): void {
    this.phaseNs[phase] += durationNs;
    if (phase === PhaseId.poll) this.iterations++;
  }

  idle(durationNs: number): void {
    this.idleNs += durationNs;
    this.unobservedIdleNs = this.observe(0, this.unobservedIdleNs + durationNs);
  }

  delay(_startNs: number, durationNs: number): void {
    this.activeNs += durationNs;
    this.unobservedActiveNs = this.observe(durationNs, this.unobservedActiveNs + durationNs);
  }

  stall({ cause, durationNs, ongoing }: StallEvent): void {
    if (ongoing) return;
    this.stalls[STALL_CAUSES.indexOf(cause)]++;
    this.stallNs[STALL_CAUSES.indexOf(cause)] += durationNs;
  }

  gc({ kind, durationNs }: GcEvent): void {
    this.pauses[GC_KINDS.indexOf(kind)]++;
    this.pauseNs[GC_KINDS.indexOf(kind)] += durationNs;
  }

  task({ name, waitNs, durationNs, flags }: TaskRecord): void {
    if (flags & TaskFlag.cancelled) return;
    const kind = TASK_KINDS.indexOf(name.kind);
    this.runNs[kind] += durationNs;
    if (waitNs >= 0) this.waitsByKind[kind].add(waitNs, 1);
  }

  lost({ count }: LostEvent): void {
    this.lostEvents += count;
  }

  /** Returns the time that is left over. */
  private observe(delayNs: number, timeNs: number): number {
    if (timeNs < OBSERVATION_NS) return timeNs;
    this.delays.add(delayNs, Math.floor(timeNs / OBSERVATION_NS));
    return timeNs % OBSERVATION_NS;
  }
}
