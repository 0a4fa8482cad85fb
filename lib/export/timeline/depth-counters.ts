import type { Range } from '../../analysis/context';
import { MS } from '../../units';
import type { Counter } from './model';
import type { ProcessTracks } from './tracks';

/** Passes on the changes of a value. Of those within `spanNs`, only the highest and the last. */
class Gauge {
  private shown = -1;
  private openedNs = -Infinity;
  private peak = -1;
  private peakNs = 0;
  private last = -1;
  private lastNs = 0;

  constructor(
    private readonly counter: Counter,
    private readonly spanNs: number,
  ) {}

  set(timeNs: number, value: number): void {
    if (value === this.last) return;
    if (timeNs - this.openedNs > this.spanNs) {
      this.drawSpan();
      this.openedNs = timeNs;
    }
    if (value > this.peak) {
      this.peak = value;
      this.peakNs = timeNs;
    }
    this.last = value;
    this.lastNs = timeNs;
  }

  /** Another source may write next, so the next value counts as a change. */
  flush(): void {
    this.drawSpan();
    this.shown = this.last = -1;
    this.openedNs = -Infinity;
  }

  private drawSpan(): void {
    if (this.peak < 0) return;
    if (this.peak !== this.shown && this.peakNs < this.lastNs) {
      this.counter(this.peakNs, this.peak);
      this.shown = this.peak;
    }
    if (this.last !== this.shown) this.counter(this.lastNs, this.last);
    this.shown = this.last;
    this.peak = -1;
  }
}

/**
 * One source of a pool's depth, in order of time. The sweep over the tasks is exact, but for the `blind`
 * ranges, in which tasks are missing. There, and only there, the pool's states and the phases count.
 */
export class DepthReadings {
  private readonly queued: Gauge;
  private readonly running: Gauge;
  private nextBlind = 0;
  private wasCounting = false;
  /** Snapshots have several sources, so each repeats its values this often, in case another has changed them. */
  private readonly repeatNs: number;
  private repeatedNs = 0;

  constructor(
    tracks: ProcessTracks,
    spanNs: number,
    private readonly blind: readonly Range[],
    private readonly source: 'sweep' | 'snapshots',
  ) {
    this.queued = new Gauge(tracks.counter('queued tasks'), spanNs);
    this.running = new Gauge(tracks.counter('running tasks'), spanNs);
    this.repeatNs = source === 'snapshots' ? Math.max(MS, spanNs) : Infinity;
  }

  read(timeNs: number, queued: number, running: number): void {
    const { blind } = this;
    for (; this.nextBlind < blind.length && blind[this.nextBlind].toNs < timeNs; this.nextBlind++) this.flush();
    const isBlind = this.nextBlind < blind.length && blind[this.nextBlind].fromNs <= timeNs;
    if (isBlind === (this.source === 'snapshots')) {
      if (timeNs - this.repeatedNs > this.repeatNs) {
        this.flush();
        this.repeatedNs = timeNs;
      }
      this.queued.set(timeNs, queued);
      this.running.set(timeNs, running);
      this.wasCounting = true;
    } else if (this.wasCounting) {
      this.flush();
    }
  }

  flush(): void {
    this.queued.flush();
    this.running.flush();
    this.wasCounting = false;
  }
}
