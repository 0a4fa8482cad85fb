import { overlapNs } from '../analysis/context';

/** A set of stretches of time, kept apart and in order. Adding is quick near the end. */
export class Periods {
  private readonly starts: number[] = [];
  private readonly ends: number[] = [];

  add(startNs: number, endNs: number): void {
    const { starts, ends } = this;
    const first = this.firstEndingFrom(startNs);
    let after = first;
    while (after < starts.length && starts[after] <= endNs) after++;
    const overlaps = after > first;
    const [fromNs, toNs] = overlaps
      ? [Math.min(startNs, starts[first]), Math.max(endNs, ends[after - 1])]
      : [startNs, endNs];
    if (after === first + 1) {
      starts[first] = fromNs;
      ends[first] = toNs;
    } else {
      starts.splice(first, after - first, fromNs);
      ends.splice(first, after - first, toNs);
    }
  }

  meets(startNs: number, endNs: number): boolean {
    const first = this.firstEndingFrom(startNs);
    return first < this.starts.length && this.starts[first] <= endNs;
  }

  /** How much of a stretch they cover. */
  totalWithin(startNs: number, endNs: number): number {
    const { starts, ends } = this;
    let totalNs = 0;
    for (let at = this.firstEndingFrom(startNs); at < starts.length && starts[at] < endNs; at++)
      totalNs += overlapNs(starts[at], ends[at], startNs, endNs);
    return totalNs;
  }

  /** The first moment from `timeNs` on that they do not cover. */
  firstOutside(timeNs: number): number {
    const first = this.firstEndingFrom(timeNs);
    return this.starts[first] <= timeNs ? this.ends[first] : timeNs;
  }

  keepLatest(count: number): void {
    const excess = this.starts.length - count;
    if (excess <= 0) return;
    this.starts.splice(0, excess);
    this.ends.splice(0, excess);
  }

  private firstEndingFrom(timeNs: number): number {
    let low = 0;
    for (let high = this.ends.length; low < high; ) {
      const middle = (low + high) >> 1;
      if (this.ends[middle] < timeNs) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
