import type { GcEvent, MicrotasksEvent } from '../events';
import type { RawStack } from '../format/records';
import { overlapNs } from './context';

/** The stack and V8's counters, read by an interrupt. */
export interface Probe {
  timeNs: number;
  /** How long the interrupt had to wait for JavaScript to run. */
  lateNs: number;
  /** The part of that in which the thread was not just waiting for a core. */
  movedNs: number;
  inMicrotasks: boolean;
  underTicks: boolean;
  /** Its innermost function was only just being entered. */
  isEntering: boolean;
  asyncId: number;
  /** Running totals: promise jobs, the drains that follow callbacks, and calls from C++ into JavaScript. */
  jobs: number;
  checkpoints: number;
  nativeCalls: number;
  stack: RawStack | undefined;
}

export interface Sample {
  timeNs: number;
  stack: RawStack;
}

/** The loop thread's running totals, read by the watchdog. */
export interface Usage {
  timeNs: number;
  runningNs: number;
  runnableNs: number;
  waitNs: number;
  /** Time in which not even the watchdog could run. */
  frozenNs: number;
  /** Calls of read() and its like; 0 if they were not counted. */
  readCalls: number;
}

export interface Span {
  startNs: number;
  durationNs: number;
}

export interface Pause extends GcEvent {
  /** How much of it the loop's own thread spent on a core. */
  runningNs: number;
}

/** A hang can last for days, so each list is thinned to half whenever it reaches this. */
const MAX_ITEMS = 4096;

/** Adds to a list of samples, keeping an even spread of them once it is full. */
export function keepSample<Item>(list: Item[], item: Item): void {
  if (list.length >= MAX_ITEMS) list.splice(0, list.length, ...list.filter((_, index) => index % 2 === 0));
  list.push(item);
}

/** Adds a pause. Once the list is full, old neighbours are merged, which keeps their total. */
export function keepPause(list: Pause[], pause: Pause): void {
  if (list.length >= MAX_ITEMS) {
    const merged = new Map<string, Pause>();
    for (const old of list.splice(0, MAX_ITEMS / 2)) {
      const first = merged.get(old.kind) ?? { ...old, durationNs: 0, runningNs: 0 };
      merged.set(old.kind, {
        ...first,
        durationNs: first.durationNs + old.durationNs,
        runningNs: first.runningNs + old.runningNs,
      });
    }
    list.unshift(...merged.values());
  }
  list.push(pause);
}

/** What one loop's trace has said lately that might explain a stall. */
export class Evidence {
  probes: Probe[] = [];
  samples: Sample[] = [];
  usage: Usage[] = [];
  pauses: Pause[] = [];
  drains: MicrotasksEvent[] = [];
  oversleeps: Span[] = [];
  /** Time that loopscope itself took. */
  overheads: Span[] = [];

  addDrain(drain: MicrotasksEvent): void {
    if (this.drains.length < MAX_ITEMS * 16) this.drains.push(drain);
  }

  forgetBefore(timeNs: number): void {
    const isRecent = (item: { timeNs: number }): boolean => item.timeNs >= timeNs;
    const endsLater = (span: Span): boolean => span.startNs + span.durationNs > timeNs;
    this.probes = this.probes.filter(isRecent);
    this.samples = this.samples.filter(isRecent);
    // The last reading before a stall is one end of its measurement.
    this.usage = this.usage.slice(
      Math.max(
        0,
        this.usage.findLastIndex((usage) => !isRecent(usage)),
      ),
    );
    this.pauses = this.pauses.filter(endsLater);
    this.drains = this.drains.filter(endsLater);
    this.oversleeps = this.oversleeps.filter(endsLater);
    this.overheads = this.overheads.filter(endsLater);
  }
}

export function totalWithin(spans: readonly Span[], fromNs: number, toNs: number): number {
  return spans.reduce((sum, span) => sum + overlapNs(span.startNs, span.startNs + span.durationNs, fromNs, toNs), 0);
}
