import type { Range } from '../../analysis/context';

/** The closest zoom. */
const LEAST_NS = 200;
/** What is too slow for every frame waits until the range has been still for this long. */
const SETTLE_MS = 120;

/** The range and the loop that the whole page is looking at. */
export class Selection implements Range {
  fromNs: number;
  toNs: number;
  private readonly listeners: Array<() => void> = [];
  private isPending = false;

  /** `loop` indexes the page's loops. */
  constructor(
    readonly whole: Range,
    public loop: number,
  ) {
    this.fromNs = whole.fromNs;
    this.toNs = whole.toNs;
  }

  get lengthNs(): number {
    return this.toNs - this.fromNs;
  }

  /** Calls `listener` now, and in each frame in which something has changed. */
  watch(listener: () => void): void {
    this.listeners.push(listener);
    listener();
  }

  watchSettled(listener: () => void): void {
    let timer = 0;
    this.listeners.push(() => {
      window.clearTimeout(timer);
      timer = window.setTimeout(listener, SETTLE_MS);
    });
    listener();
  }

  /** Keeps the length where it can, and stays inside the trace. */
  show(fromNs: number, toNs: number): void {
    const { whole } = this;
    const lengthNs = Math.min(Math.max(Math.round(toNs - fromNs), LEAST_NS), whole.toNs - whole.fromNs);
    this.fromNs = Math.max(whole.fromNs, Math.min((fromNs + toNs - lengthNs) / 2, whole.toNs - lengthNs));
    this.toNs = this.fromNs + lengthNs;
    this.changed();
  }

  showAll(): void {
    this.show(this.whole.fromNs, this.whole.toNs);
  }

  /** Shows a span with some room on either side. */
  frame(startNs: number, durationNs: number): void {
    this.show(startNs - durationNs * 0.4, startNs + durationNs * 1.4);
  }

  /** The time at `pivot`, from 0 at the left to 1 at the right, stays where it is. */
  zoom(factor: number, pivot = 0.5): void {
    const lengthNs = Math.max(LEAST_NS, this.lengthNs * factor);
    const fromNs = this.fromNs + (this.lengthNs - lengthNs) * pivot;
    this.show(fromNs, fromNs + lengthNs);
  }

  /** By a share of its own length. */
  pan(share: number): void {
    const byNs = this.lengthNs * share;
    this.show(this.fromNs + byNs, this.toNs + byNs);
  }

  chooseLoop(loop: number): void {
    this.loop = loop;
    this.changed();
  }

  changed(): void {
    if (this.isPending) return;
    this.isPending = true;
    requestAnimationFrame(() => {
      this.isPending = false;
      for (const listener of this.listeners) listener();
    });
  }
}
