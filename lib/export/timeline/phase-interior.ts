// Nests what happened inside a phase: drains, then JavaScript frames, then GC pauses.
import type { Upcoming } from '../lookahead';
import { ROOT } from '../stack-table';
import type { Drawing } from './drawing';
import { DRAIN_LABELS, GC_LABELS } from './labels';
import type { Label, Track } from './model';

/** Perfetto drops slices from a depth of 255. */
const MAX_FRAMES = 240;

export class PhaseInterior {
  /** Nothing may be drawn before this. Every time is clamped between it and `limitNs`, which makes slices nest. */
  private cursorNs = 0;
  private limitNs = 0;
  /** The stack that is open, and where the interval of its latest sample ends. */
  private node = ROOT;
  private sampledUntilNs = 0;
  private isWhole = true;
  private samplesSeen = 0;

  constructor(
    private readonly track: Track,
    private readonly upcoming: Upcoming,
    private readonly drawing: Drawing,
  ) {}

  /** Fills a slice whose work runs from `busyNs` to `endNs`. If `isWhole`, thinning leaves nothing out. */
  draw(startNs: number, busyNs: number, endNs: number, isWhole: boolean): void {
    const { upcoming, track } = this;
    const { drains } = upcoming;
    upcoming.dropBefore(startNs);
    this.cursorNs = busyNs;
    this.isWhole = isWhole;
    for (; drains.middleNs < endNs; drains.shift()) {
      if (this.leavesOut(drains.endNs - drains.startNs)) continue;
      this.fillUntil(Math.min(drains.startNs, endNs));
      track.begin(DRAIN_LABELS[drains.value], this.cursorNs);
      this.fillUntil(Math.min(drains.endNs, endNs));
      track.end(this.cursorNs);
    }
    this.fillUntil(endNs);
    upcoming.dropBefore(endNs);
  }

  /** Draws frames and pauses up to a boundary that none of them may cross. */
  private fillUntil(boundaryNs: number): void {
    const { samples } = this.upcoming;
    this.limitNs = Math.max(boundaryNs, this.cursorNs);
    this.sampledUntilNs = this.cursorNs;
    let slackNs = 0;
    for (; samples.middleNs < boundaryNs; samples.shift()) {
      if (!this.isWhole && this.samplesSeen++ % this.drawing.thinning.sampleStride !== 0) {
        this.drawing.tally.samples++;
        continue;
      }
      // Samples jitter, so a gap of up to half an interval is closed. A wider one had no JavaScript that we saw.
      slackNs = (samples.endNs - samples.startNs) / 2;
      this.drawPausesBefore(samples.middleNs, slackNs);
      if (samples.endNs <= this.cursorNs) continue;
      if (samples.startNs - this.sampledUntilNs > slackNs) {
        this.show(ROOT, this.sampledUntilNs);
        this.show(samples.value, samples.startNs);
      } else {
        this.show(
          samples.value,
          this.node === ROOT ? this.sampledUntilNs : (this.sampledUntilNs + samples.startNs) / 2,
        );
      }
      this.sampledUntilNs = samples.endNs;
    }
    this.drawPausesBefore(boundaryNs, slackNs);
    this.show(ROOT, this.limitNs - this.sampledUntilNs > slackNs ? this.sampledUntilNs : this.limitNs);
    this.cursorNs = this.limitNs;
  }

  /** The profiler sees no stack during a pause, so a pause lengthens the frames that it interrupts. */
  private drawPausesBefore(timeNs: number, slackNs: number): void {
    const { pauses } = this.upcoming;
    for (; pauses.middleNs < timeNs; pauses.shift()) {
      if (this.leavesOut(pauses.endNs - pauses.startNs)) continue;
      if (pauses.startNs - this.sampledUntilNs > slackNs) this.show(ROOT, this.sampledUntilNs);
      this.track.begin(GC_LABELS[pauses.value], this.advance(pauses.startNs));
      this.track.end(this.advance(pauses.endNs));
      this.sampledUntilNs = Math.max(this.sampledUntilNs, this.cursorNs);
    }
  }

  /** Closes and opens frames so that `wanted` is the stack. */
  private show(wanted: number, timeNs: number): void {
    const { parentOf, depthOf } = this.drawing.stacks;
    let target = wanted;
    while (depthOf[target] > MAX_FRAMES) target = parentOf[target];
    if (target === this.node) return;

    const atNs = this.advance(timeNs);
    const toOpen: number[] = [];
    for (let link = target; link !== this.node; ) {
      if (depthOf[link] > depthOf[this.node]) {
        toOpen.push(link);
        link = parentOf[link];
      } else {
        this.track.end(atNs);
        this.node = parentOf[this.node];
      }
    }
    for (const node of toOpen.reverse()) this.track.begin(this.labelOf(node), atNs);
    this.node = target;
  }

  private labelOf(node: number): Label {
    const { stacks, frameLabels } = this.drawing;
    const index = stacks.frameOf[node];
    frameLabels[index] ??= { category: 'js', name: stacks.frames[index].function, frame: stacks.frames[index] };
    return frameLabels[index];
  }

  private advance(timeNs: number): number {
    this.cursorNs = Math.min(Math.max(Math.round(timeNs), this.cursorNs), this.limitNs);
    return this.cursorNs;
  }

  private leavesOut(durationNs: number): boolean {
    if (this.isWhole || durationNs > this.drawing.thinning.quietPhaseNs) return false;
    this.drawing.tally.pausesAndDrains++;
    return true;
  }
}
