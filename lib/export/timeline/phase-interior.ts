// Nests what happened inside a phase: drains, then JavaScript frames, then GC pauses.
import type { Upcoming } from '../lookahead';
import { ROOT } from '../stack-table';
import type { Drawing } from './drawing';
import { DRAIN_LABELS, GC_LABELS } from './labels';
import type { Label, Track } from './model';

/** Perfetto drops slices from a depth of 255. */
const MAX_FRAMES = 240;

/** What is being filled. Thinning leaves nothing out of a whole phase. */
export type Host = 'whole phase' | 'thinned phase' | 'merged phases';

export class PhaseInterior {
  /** Nothing may be drawn before this. Every time is clamped between it and `limitNs`, which makes slices nest. */
  private cursorNs = 0;
  private limitNs = 0;
  /** The stack that is open, and where the interval of its latest sample ends. */
  private node = ROOT;
  private sampledUntilNs = 0;
  private host: Host = 'whole phase';
  private samplesSeen = 0;

  constructor(
    private readonly track: Track,
    private readonly upcoming: Upcoming,
    private readonly drawing: Drawing,
  ) {}

  /** Fills a slice whose work runs from `busyNs` to `endNs`. */
  draw(startNs: number, busyNs: number, endNs: number, host: Host): void {
    const { upcoming, track } = this;
    const { drains } = upcoming;
    upcoming.dropBefore(startNs);
    this.cursorNs = busyNs;
    this.host = host;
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
      if (this.host !== 'whole phase' && this.samplesSeen++ % this.drawing.thinning.sampleStride !== 0) {
        this.drawing.tally.samples++;
        continue;
      }
      // Samples jitter, so a gap of up to half an interval is closed. A busy machine also misses samples, so
      // within one phase, a wider gap keeps the frames that are on both sides of it.
      slackNs = (samples.endNs - samples.startNs) / 2;
      const bridge = this.host === 'merged phases' ? ROOT : this.drawing.stacks.commonOf(this.node, samples.value);
      this.drawPausesBefore(samples.middleNs, slackNs, bridge);
      if (samples.endNs <= this.cursorNs) continue;
      if (samples.startNs - this.sampledUntilNs > slackNs) {
        this.show(bridge, this.sampledUntilNs);
        this.show(samples.value, samples.startNs);
      } else {
        this.show(
          samples.value,
          this.node === ROOT ? this.sampledUntilNs : (this.sampledUntilNs + samples.startNs) / 2,
        );
      }
      this.sampledUntilNs = samples.endNs;
    }
    this.drawPausesBefore(boundaryNs, slackNs, ROOT);
    this.show(ROOT, this.limitNs - this.sampledUntilNs > slackNs ? this.sampledUntilNs : this.limitNs);
    this.cursorNs = this.limitNs;
  }

  /** The profiler sees no stack during a pause, so a pause lengthens the frames that it interrupts. */
  private drawPausesBefore(timeNs: number, slackNs: number, bridge: number): void {
    const { pauses } = this.upcoming;
    for (; pauses.middleNs < timeNs; pauses.shift()) {
      if (this.leavesOut(pauses.endNs - pauses.startNs)) continue;
      if (pauses.startNs - this.sampledUntilNs > slackNs) this.show(bridge, this.sampledUntilNs);
      this.track.begin(GC_LABELS[pauses.value], this.advance(pauses.startNs));
      this.track.end(this.advance(pauses.endNs));
      this.sampledUntilNs = Math.max(this.sampledUntilNs, this.cursorNs);
    }
  }

  /** Closes and opens frames so that `wanted` is the stack. */
  private show(wanted: number, timeNs: number): void {
    const { stacks } = this.drawing;
    const { parentOf, depthOf } = stacks;
    let target = wanted;
    while (depthOf[target] > MAX_FRAMES) target = parentOf[target];
    if (target === this.node) return;

    const atNs = this.advance(timeNs);
    const common = stacks.commonOf(this.node, target);
    for (let depth = depthOf[this.node]; depth > depthOf[common]; depth--) this.track.end(atNs);
    for (const frame of stacks.pathOf(target).slice(depthOf[common])) this.track.begin(this.labelOf(frame), atNs);
    this.node = target;
  }

  private labelOf(index: number): Label {
    const { stacks, frameLabels } = this.drawing;
    frameLabels[index] ??= { category: 'js', name: stacks.frames[index].function, frame: stacks.frames[index] };
    return frameLabels[index];
  }

  private advance(timeNs: number): number {
    this.cursorNs = Math.min(Math.max(Math.round(timeNs), this.cursorNs), this.limitNs);
    return this.cursorNs;
  }

  private leavesOut(durationNs: number): boolean {
    const { thinning, tally } = this.drawing;
    if (durationNs > thinning.quietPhaseNs) return false;
    const isKept = this.host === 'whole phase';
    if (isKept) tally.keptForStalls++;
    else tally.pausesAndDrains++;
    return !isKept;
  }
}
