import { GC_KINDS, type GcEvent, type MicrotasksEvent, PHASES, type StallEvent } from '../events';
import { Flag, type Note, Tag } from '../format/records';
import { SECOND } from '../units';
import { overlapNs, type TraceContext, touches } from './context';
import { type Diagnosis, diagnose, type Suspect } from './diagnosis';
import { Evidence, keepPause, keepSample, totalWithin } from './evidence';
import type { LoopInfo, LoopObserver } from './observer';
import { isStartup, type Youth } from './startup';
import { splitTime } from './time-split';
import { aftermaths, trustedStacks } from './trusted-stacks';

/** A busy stretch of at least the threshold. */
export interface LongStretch {
  startNs: number;
  endNs: number;
  phase: number;
  ongoing: boolean;
  /** Undefined unless the loop has been traced since the program began to load. */
  youth: Youth | undefined;
}

/** The writer says when a stall's evidence is complete. If that note was lost, this much later will do. */
const EVIDENCE_DEADLINE_NS = 3 * SECOND;

export function toGcEvent({ timeNs, values }: Note): GcEvent {
  return { type: 'gc', kind: GC_KINDS[values[1]] ?? 'minor', startNs: timeNs, durationNs: values[0] };
}

export function toDrainEvent({ timeNs, values }: Note): MicrotasksEvent {
  const drain: MicrotasksEvent = {
    type: 'microtasks',
    queue: values[1] & 1 ? 'promise' : 'nextTick',
    startNs: timeNs,
    durationNs: values[0],
  };
  if (values[1] & 2) drain.partial = true;
  return drain;
}

/** Holds one loop's long stretches until their evidence is in, then reports them as stalls. */
export class StallTracker {
  private readonly evidence = new Evidence();
  private waiting: LongStretch[] = [];
  private settledNs = -Infinity;
  private stalledNs = 0;
  /** The stall that was last reported while it was going on. */
  private announced: { startNs: number; id: number } | undefined;

  constructor(
    private readonly info: LoopInfo,
    private readonly observer: LoopObserver,
    private readonly context: TraceContext,
  ) {}

  note(note: Note): void {
    const { evidence } = this;
    const { tag, timeNs, stack, values } = note;
    if (tag === Tag.gc) keepPause(evidence.pauses, { ...toGcEvent(note), runningNs: values[2] });
    else if (tag === Tag.drain) evidence.addDrain(toDrainEvent(note));
    else if (tag === Tag.sample && stack) keepSample(evidence.samples, { timeNs, stack });
    else if (tag === Tag.overslept) evidence.oversleeps.push({ startNs: timeNs, durationNs: values[0] });
    else if (tag === Tag.overhead) evidence.overheads.push({ startNs: timeNs, durationNs: values[0] });
    else if (tag === Tag.settled) this.settledNs = timeNs;
    else if (tag === Tag.usage) {
      const [runningNs, runnableNs, waitNs, frozenNs, readCalls = 0] = values;
      keepSample(evidence.usage, { timeNs, runningNs, runnableNs, waitNs, frozenNs, readCalls });
    } else if (tag === Tag.probe) {
      const [lateNs, where, asyncId, jobs, checkpoints, nativeCalls, movedNs] = values;
      const [inMicrotasks, underTicks] = [(where & 1) !== 0, (where & 2) !== 0];
      keepSample(evidence.probes, {
        timeNs,
        lateNs,
        movedNs,
        inMicrotasks,
        underTicks,
        isEntering: (where & 4) !== 0,
        asyncId,
        jobs,
        checkpoints,
        nativeCalls,
        stack,
      });
    }
  }

  add(stretch: LongStretch): void {
    this.waiting.push(stretch);
  }

  /** Reports what can be, and forgets what neither those that wait nor the open stretch can need. */
  chunkEnd(openSinceNs: number): void {
    this.reportUntil(Math.max(this.settledNs, this.info.endNs - EVIDENCE_DEADLINE_NS));
    this.evidence.forgetBefore(this.waiting[0]?.startNs ?? openSinceNs);
  }

  reportUntil(timeNs: number): void {
    if (this.waiting.length === 0) return;
    const ready = this.waiting.filter((stretch) => stretch.endNs <= timeNs);
    this.waiting = this.waiting.slice(ready.length);
    for (const stretch of ready) {
      const stall = this.explain(stretch);
      this.reportDelay(stretch, stall);
      if (!stall) continue;
      if (!stall.startup) this.stalledNs += stall.durationNs;
      if (!(this.info.flags & Flag.everyDrain)) this.reportDrains(stretch);
      this.observer.stall?.(stall);
    }
  }

  /** Reports a stretch that has not ended. */
  announce(stretch: LongStretch): void {
    const stall = this.explain(stretch);
    if (!stall) return;
    this.announced = { startNs: stretch.startNs, id: stall.id };
    this.observer.stall?.(stall);
  }

  private ownNs({ startNs, endNs }: LongStretch): number {
    return totalWithin(this.evidence.overheads, startNs, endNs);
  }

  private reportDelay(stretch: LongStretch, stall: StallEvent | undefined): void {
    const { fromNs, toNs } = this.context.range;
    const startNs = Math.max(stretch.startNs, fromNs);
    const durationNs = overlapNs(stretch.startNs, stretch.endNs - (stall ? 0 : this.ownNs(stretch)), fromNs, toNs);
    if (durationNs === 0) return;
    if (stall ? stall.startup : stretch.youth?.isFirstStretch) this.observer.startup?.(startNs, durationNs);
    else this.observer.delay?.(startNs, durationNs);
  }

  private reportDrains({ startNs, endNs }: LongStretch): void {
    for (const drain of this.evidence.drains) {
      const isWithin = drain.startNs >= startNs && drain.startNs < endNs;
      if (isWithin && touches(this.context.range, drain.startNs, drain.startNs + drain.durationNs))
        this.observer.microtasks?.(drain);
    }
  }

  /** Undefined if it is outside the range, or was a stall only because of loopscope's own work. */
  private explain(stretch: LongStretch): StallEvent | undefined {
    const { startNs, endNs, ongoing, youth } = stretch;
    const { evidence, context } = this;
    const { stallThresholdNs: thresholdNs, flags } = this.info;
    if (!touches(context.range, startNs, endNs) || endNs - startNs - this.ownNs(stretch) < thresholdNs)
      return undefined;

    const hasProbes = (flags & Flag.probes) !== 0;
    const split = splitTime(evidence, startNs, endNs, hasProbes);
    const phase = PHASES[stretch.phase];
    const suspect: Suspect = {
      phase,
      ongoing,
      isProfiled: (flags & Flag.profile) !== 0,
      startNs,
      endNs,
      thresholdNs,
      split,
      evidence,
      stacks: context.stacks,
    };
    const diagnosis: Diagnosis = hasProbes ? diagnose(suspect) : { cause: 'unknown', stack: [] };
    const id = this.announced?.startNs === startNs ? this.announced.id : context.nextStallId++;
    const stall: StallEvent = {
      type: 'stall',
      id,
      phase,
      startNs,
      durationNs: endNs - startNs,
      ...split,
      ...diagnosis,
      startup: false,
      ongoing,
    };
    if (!youth) return stall;
    const grown = { ...youth, otherNs: youth.otherNs + this.stalledNs };
    stall.startup = isStartup(
      grown,
      stall,
      trustedStacks(suspect, startNs, endNs),
      aftermaths(suspect, startNs, endNs),
    );
    return stall;
  }
}
