import { Flag, type Note, PhaseId, Tag } from '../format/records';
import { CUT_SHORT, GAP, type LoopInfo, type LoopSink } from '../format/streams';
import { lostWithin, overlapNs, type TraceContext, touches } from './context';
import { withEmptyPhases } from './empty-phases';
import type { LoopObserver } from './observer';
import { StallTracker, toDrainEvent, toGcEvent } from './stall-tracker';
import type { Youth } from './startup';

const { script: SCRIPT, poll: POLL, timers: TIMERS } = PhaseId;

/** Finds the busy stretches in one loop's phases, and passes everything in range to an observer. */
export class LoopTracker implements LoopSink {
  private readonly stalls: StallTracker;
  private readonly phases: Pick<LoopObserver, 'phase'>;
  // Fields that begin as doubles stay unboxed. One that begins undefined costs an allocation at each store.
  private readonly fromNs: number = Number.NaN;
  private readonly toNs: number = Number.NaN;
  private readonly youth: Youth | undefined;
  // The open stretch, and the phase that has taken most of it.
  private stretchStartNs = Number.NaN;
  private longestPhase = 0;
  private longestNs = -1;
  /** The stall threshold, once the first stretch is over and the range has begun. */
  private ordinaryBelowNs = -Infinity;

  constructor(
    private readonly info: LoopInfo,
    private readonly observer: LoopObserver,
    private readonly context: TraceContext,
  ) {
    this.stalls = new StallTracker(info, observer, context);
    this.phases =
      (info.flags & (Flag.allPhases | Flag.portable)) === Flag.allPhases ? withEmptyPhases(info, observer) : observer;
    this.fromNs = context.range.fromNs;
    this.toNs = context.range.toNs;
    this.stretchStartNs = info.startNs;
    this.youth =
      info.flags & Flag.beganLoading && info.fromItsStart
        ? { isFirstStretch: true, idleNs: 0, otherNs: 0, onlyPolled: true }
        : undefined;
  }

  /** Whatever is rare has a method of its own, so that V8 can inline this and its observer into the decoder. */
  phase(phase: number, startNs: number, durationNs: number, waitNs: number, next: number): void {
    const endNs = startNs + durationNs;
    if (startNs >= this.fromNs && endNs <= this.toNs) this.phases.phase?.(phase, startNs, durationNs, waitNs);
    else this.reportClipped(phase, startNs, endNs, waitNs);

    if (waitNs > 0 || phase === TIMERS) this.trackRest(phase, startNs, waitNs);
    if (durationNs - waitNs > this.longestNs) {
      this.longestNs = durationNs - waitNs;
      this.longestPhase = phase;
    }
    // Time outside the loop is a stretch of its own.
    if (next !== POLL && next > SCRIPT && phase !== SCRIPT) return;
    const { stretchStartNs } = this;
    const stretchNs = endNs - stretchStartNs;
    const isOrdinary = stretchNs >= 0 && stretchNs < this.ordinaryBelowNs && endNs < this.toNs;
    if (isOrdinary) this.observer.delay?.(stretchStartNs, stretchNs);
    else this.reportStretch(endNs, next);
    this.stretchStartNs = endNs;
    this.longestNs = -1;
  }

  private trackRest(phase: number, startNs: number, waitNs: number): void {
    const { youth, info } = this;
    if (waitNs > 0) this.stretchStartNs = startNs + waitNs;
    if (!youth) return;
    if (info.poolQueued <= 0 && info.poolRunning <= 0) youth.idleNs += waitNs;
    youth.otherNs += waitNs;
    if (phase === TIMERS) youth.onlyPolled = false;
  }

  private reportClipped(phase: number, startNs: number, endNs: number, waitNs: number): void {
    const { fromNs, toNs } = this;
    const durationNs = overlapNs(startNs, endNs, fromNs, toNs);
    if (durationNs > 0)
      this.phases.phase?.(
        phase,
        Math.max(startNs, fromNs),
        durationNs,
        overlapNs(startNs, startNs + waitNs, fromNs, toNs),
      );
  }

  private reportStretch(endNs: number, next: number): void {
    const { youth } = this;
    const startNs = Math.min(this.stretchStartNs, endNs); // A forged chunk can run backwards.
    if (endNs - startNs >= this.info.stallThresholdNs) {
      const ongoing = next === CUT_SHORT;
      this.stalls.add({ startNs, endNs, phase: this.longestPhase, ongoing, youth: youth && { ...youth } });
    } else if (endNs > this.fromNs && startNs < this.toNs) {
      const fromNs = Math.max(startNs, this.fromNs);
      const durationNs = Math.min(endNs, this.toNs) - fromNs;
      if (youth?.isFirstStretch) this.observer.startup?.(fromNs, durationNs);
      else this.observer.delay?.(fromNs, durationNs);
    }
    if (youth) youth.isFirstStretch = false;
    if (endNs >= this.fromNs) this.ordinaryBelowNs = this.info.stallThresholdNs;
  }

  note(note: Note): void {
    const { observer, context } = this;
    const { tag, timeNs, text, stack, values } = note;
    const isEveryDrain = tag === Tag.drain && (this.info.flags & Flag.everyDrain) !== 0;
    if (!isEveryDrain) this.stalls.note(note);
    if (tag === Tag.sourceMap && stack) context.stacks.addMap(stack.file, text);
    else if (tag === Tag.dropped) this.reportLost(values[0], timeNs, 0);
    else if (tag === Tag.handles && timeNs <= this.toNs) observer.handles?.(timeNs, parseCounts(text));
    else if (!touches(context.range, timeNs, timeNs + (tag === Tag.gc || tag === Tag.drain ? values[0] : 0))) return;
    else if (tag === Tag.mark) observer.mark?.({ type: 'mark', name: text, startNs: timeNs });
    else if (tag === Tag.gc) observer.gc?.(toGcEvent(note));
    else if (isEveryDrain) observer.microtasks?.(toDrainEvent(note));
    else if (tag === Tag.sample && stack && timeNs >= this.info.startNs)
      observer.sample?.(timeNs, values[0] * 1000, context.stacks.resolve(stack));
  }

  lost(count: number, startNs: number, durationNs: number): void {
    if (startNs > this.stretchStartNs) this.reportStretch(startNs, GAP);
    this.longestNs = -1;
    this.stretchStartNs = startNs + durationNs;
    this.reportLost(count, startNs, durationNs);
  }

  private reportLost(count: number, startNs: number, durationNs: number): void {
    const lost = lostWithin(this.context.range, count, startNs, durationNs);
    if (lost) this.observer.lost?.(lost);
  }

  private openStretchStartNs(): number {
    const { open } = this.info;
    return open.waitNs > 0 ? open.startNs + open.waitNs : this.stretchStartNs;
  }

  chunkEnd(): void {
    this.stalls.chunkEnd(this.openStretchStartNs());
  }

  pause(): void {
    const { open, endNs, stallThresholdNs } = this.info;
    const startNs = this.openStretchStartNs();
    if (endNs - startNs < stallThresholdNs) return;
    const phase = endNs - open.startNs - open.waitNs > this.longestNs ? open.phase : this.longestPhase;
    this.stalls.announce({ startNs, endNs, phase, ongoing: true, youth: this.youth });
  }

  end(): void {
    this.stalls.reportUntil(Infinity);
    this.observer.end?.();
  }
}

/** From "tcp=2 timer=1". */
function parseCounts(text: string): Record<string, number> {
  return Object.fromEntries([...text.matchAll(/(\w+)=(\d+)/g)].map(([, name, count]) => [name, Number(count)]));
}
