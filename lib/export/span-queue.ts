const WIDTH = 3;

/** Spans of time, each with one number, first in and first out. They are held outside the JavaScript heap. */
export class SpanQueue {
  private cells = new Float64Array(16 * WIDTH);
  private head = 0;
  private tail = 0;

  get length(): number {
    return (this.tail - this.head) / WIDTH;
  }

  /** The middle of the first span; Infinity if there is none. */
  get middleNs(): number {
    return this.head < this.tail ? (this.startNs + this.endNs) / 2 : Infinity;
  }

  get startNs(): number {
    return this.cells[this.head];
  }

  get endNs(): number {
    return this.cells[this.head + 1];
  }

  get value(): number {
    return this.cells[this.head + 2];
  }

  push(startNs: number, endNs: number, value: number): void {
    if (this.tail === this.cells.length) this.makeRoom();
    this.cells[this.tail++] = startNs;
    this.cells[this.tail++] = endNs;
    this.cells[this.tail++] = value;
  }

  shift(): void {
    this.head += WIDTH;
  }

  dropBefore(timeNs: number): void {
    while (this.middleNs < timeNs) this.shift();
  }

  private makeRoom(): void {
    const live = this.cells.subarray(this.head, this.tail);
    if (live.length * 2 > this.cells.length) this.cells = new Float64Array(this.cells.length * 2);
    this.cells.set(live);
    [this.head, this.tail] = [0, live.length];
  }
}
