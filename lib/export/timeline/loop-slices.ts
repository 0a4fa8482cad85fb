import type { LoopInfo, LoopObserver } from '../../analysis/observer';
import { type LostEvent, type MarkEvent, PHASES, STALL_CAUSES, type StallEvent } from '../../events';
import { describeFrame } from '../../report/terminal';
import type { Upcoming } from '../lookahead';
import type { DepthReadings } from './depth-counters';
import type { Drawing } from './drawing';
import { LOST, PHASE_LABELS, QUIET_ITERATIONS, STALL_LABELS, STARTUP, WAITING } from './labels';
import type { Track } from './model';
import { PhaseInterior } from './phase-interior';
import { type ProcessTracks, threadName } from './tracks';

const BUSY_FIELDS = PHASES.map((phase) => `${phase}Ns`);

/** Draws one loop: its phases on one track, and its stalls and marks on another. */
export class LoopSlices implements LoopObserver {
  private readonly track: Track;
  private readonly notes: Track;
  private readonly interior: PhaseInterior;
  /** The quiet phases that have not been drawn yet. `phase`, `iteration` and `waitNs` are the first one's. */
  private readonly run = { count: 0, startNs: 0, endNs: 0, phase: 0, iteration: 0, waitNs: 0, lastIteration: 0 };
  private readonly busyByPhase = new Float64Array(PHASES.length);

  constructor(
    private readonly info: LoopInfo,
    private readonly upcoming: Upcoming,
    tracks: ProcessTracks,
    private readonly drawing: Drawing,
    /** Given where the pool's own stream cannot tell its depth. */
    private readonly depths: DepthReadings | undefined,
  ) {
    this.track = tracks.add('loop', `${threadName(info.threadId)}: event loop`);
    this.notes = tracks.add('notes', `${threadName(info.threadId)}: stalls and marks`);
    this.interior = new PhaseInterior(this.track, upcoming, drawing);
  }

  phase(phase: number, startNs: number, durationNs: number, waitNs: number): void {
    const { info, run } = this;
    const { quietPhaseNs, loopSpanNs } = this.drawing.thinning;
    const endNs = startNs + durationNs;
    // A phase that the range cuts carries the depth of its true start.
    if (info.poolQueued >= 0 && startNs > this.drawing.range.fromNs)
      this.depths?.read(startNs, info.poolQueued, info.poolRunning);

    const isWhole = quietPhaseNs < 0 || this.upcoming.overlapsStall(startNs, endNs);
    if (isWhole || durationNs - waitNs > quietPhaseNs || durationNs > loopSpanNs) {
      if (run.count > 0) this.drawRun();
      this.drawPhase(phase, info.iteration, startNs, endNs, waitNs, isWhole);
      return;
    }
    if (run.count > 0 && endNs - run.startNs > loopSpanNs) this.drawRun();
    if (run.count++ === 0) {
      run.startNs = startNs;
      run.phase = phase;
      run.iteration = info.iteration;
      run.waitNs = waitNs;
    }
    run.endNs = endNs;
    run.lastIteration = info.iteration;
    this.busyByPhase[phase] += durationNs - waitNs;
  }

  stall(stall: StallEvent): void {
    const { phase, startNs, durationNs, cpuNs, gcNs, blockedNs, descheduledNs, callbacks, culprit, stack } = stall;
    const { fromNs, toNs } = this.drawing.range;
    this.notes.begin(
      stall.startup ? STARTUP : STALL_LABELS[STALL_CAUSES.indexOf(stall.cause)],
      Math.max(startNs, fromNs),
      {
        phase,
        culprit: culprit && describeFrame(culprit),
        stack: stack.map(describeFrame).join('\n') || undefined,
        ongoing: stall.ongoing || undefined,
        ...{ durationNs, cpuNs, gcNs, blockedNs, descheduledNs, callbacks },
      },
    );
    this.notes.end(Math.min(startNs + durationNs, toNs));
  }

  mark({ name, startNs }: MarkEvent): void {
    this.notes.instant({ category: 'mark', name }, startNs);
  }

  lost({ count, startNs, durationNs }: LostEvent): void {
    if (durationNs === 0) {
      this.notes.instant(LOST, startNs, { count });
      return;
    }
    this.drawRun();
    this.track.begin(LOST, startNs, { count });
    this.track.end(startNs + durationNs);
  }

  end(): void {
    this.drawRun();
    this.depths?.flush();
  }

  private drawPhase(
    phase: number,
    iteration: number,
    startNs: number,
    endNs: number,
    waitNs: number,
    isWhole: boolean,
  ): void {
    const { track } = this;
    track.begin(PHASE_LABELS[phase], startNs, { iteration });
    if (waitNs > 0) {
      track.begin(WAITING, startNs);
      track.end(startNs + waitNs);
    }
    if (this.upcoming.nextNs < endNs)
      this.interior.draw(startNs, startNs + waitNs, endNs, isWhole ? 'whole phase' : 'thinned phase');
    track.end(endNs);
  }

  private drawRun(): void {
    const { count, startNs, endNs, phase, iteration, waitNs, lastIteration } = this.run;
    if (count === 1) {
      this.drawPhase(phase, iteration, startNs, endNs, waitNs, false);
    } else if (count > 1) {
      const details: Record<string, number> = { phases: count, iteration, lastIteration, busyNs: 0 };
      this.busyByPhase.forEach((busyNs, index) => {
        details.busyNs += busyNs;
        if (busyNs > 0) details[BUSY_FIELDS[index]] = busyNs;
      });
      this.track.begin(QUIET_ITERATIONS, startNs, details);
      if (this.upcoming.nextNs < endNs) this.interior.draw(startNs, startNs, endNs, 'merged phases');
      this.track.end(endNs);
      this.drawing.tally.phases += count;
    }
    this.run.count = 0;
    this.busyByPhase.fill(0);
  }
}
