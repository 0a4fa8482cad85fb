// The flame graph that every format with stacks is an adapter for. Phases and GC pauses are measured, so
// they set the widths; the samples, which are estimates, share out what is left of each phase.
import type { LoopInfo, LoopObserver } from '../analysis/observer';
import { type Frame, PHASES } from '../events';
import { readWithLookahead, type TraceSource, type Upcoming } from './lookahead';
import { ROOT, StackTable } from './stack-table';

const unlocated = (name: string): Frame => ({ function: name, file: '', line: 0 });

/** These come first in a graph's frames, so a phase's number is its frame's. */
const FIXED_FRAMES = [...PHASES, '(garbage collector)'].map(unlocated);
const GC_FRAME = PHASES.length;

export interface FlameStack {
  /** Indexes into the graph's frames, outermost first. The first is the phase. */
  path: number[];
  /** Time with exactly this stack. */
  selfNs: number;
}

export interface LoopFlame {
  readonly pid: number;
  readonly threadId: number;
  /** They add up to the loop's busy time: the poll wait is left out. */
  stacks(): Generator<FlameStack>;
}

export interface FlameGraph {
  readonly frames: readonly Frame[];
  readonly loops: readonly LoopFlame[];
  /** Lines for the user. */
  readonly notes: string[];
}

class LoopTotals implements LoopObserver, LoopFlame {
  readonly pid: number;
  readonly threadId: number;
  private readonly busyNs = new Float64Array(PHASES.length);
  private readonly gcNs = new Float64Array(PHASES.length);
  /** By phase, then by node of the table. */
  private readonly sampledNs = PHASES.map(() => new Map<number, number>());
  hasSamples = false;

  constructor(
    info: LoopInfo,
    private upcoming: Upcoming | undefined,
    private readonly table: StackTable,
  ) {
    this.pid = info.pid;
    this.threadId = info.threadId;
  }

  phase(phase: number, startNs: number, durationNs: number, waitNs: number): void {
    this.busyNs[phase] += durationNs - waitNs;
    const { upcoming } = this;
    const endNs = startNs + durationNs;
    if (!upcoming || upcoming.nextNs >= endNs) return;

    const { samples, pauses } = upcoming;
    const sampledNs = this.sampledNs[phase];
    upcoming.dropBefore(startNs);
    for (; samples.middleNs < endNs; samples.shift()) {
      sampledNs.set(samples.value, (sampledNs.get(samples.value) ?? 0) + samples.endNs - samples.startNs);
      this.hasSamples = true;
    }
    let cursorNs = startNs + waitNs;
    for (; pauses.middleNs < endNs; pauses.shift()) {
      const pauseEndNs = Math.max(cursorNs, Math.min(pauses.endNs, endNs));
      this.gcNs[phase] += pauseEndNs - Math.min(pauseEndNs, Math.max(cursorNs, pauses.startNs));
      cursorNs = pauseEndNs;
    }
    upcoming.dropBefore(endNs);
  }

  end(): void {
    this.upcoming = undefined;
  }

  *stacks(): Generator<FlameStack> {
    for (const [phase, sampledNs] of this.sampledNs.entries()) {
      let restNs = this.busyNs[phase] - this.gcNs[phase];
      let totalNs = 0;
      for (const ns of sampledNs.values()) totalNs += ns;
      const scale = Math.min(1, restNs / totalNs);
      for (const [node, ns] of sampledNs) {
        const selfNs = Math.floor(ns * scale);
        if (node === ROOT || selfNs === 0) continue;
        restNs -= selfNs;
        yield { path: [phase, ...this.table.pathOf(node).map((frame) => frame + FIXED_FRAMES.length)], selfNs };
      }
      if (this.gcNs[phase] > 0) yield { path: [phase, GC_FRAME], selfNs: this.gcNs[phase] };
      if (restNs > 0) yield { path: [phase], selfNs: restNs };
    }
  }
}

/** Yields the share that is done. */
export function* buildFlameGraph(source: TraceSource): Generator<number, FlameGraph> {
  const table = new StackTable();
  const loops: LoopTotals[] = [];
  yield* readWithLookahead(source, table, {
    loop(info, upcoming) {
      const loop = new LoopTotals(info, upcoming, table);
      loops.push(loop);
      return loop;
    },
  });
  const notes = table.notes();
  if (!loops.some((loop) => loop.hasSamples))
    notes.push('there are no stack samples here, so the flame graph shows only the time in each phase');
  return { frames: [...FIXED_FRAMES, ...table.frames], loops, notes };
}
