/** A set of stretches of time, kept apart and in order. Adding is quick near the end. */
export class Periods {
  private readonly starts: number[] = [];
  private readonly ends: number[] = [];

  get isEmpty(): boolean {
    return this.starts.length === 0;
  }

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
