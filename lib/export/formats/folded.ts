// Folded stacks, as flamegraph.pl and inferno read them: frames joined by semicolons, a space, and nanoseconds.
import { describeFrame } from '../../report/terminal';
import { buildFlameGraph } from '../flame-graph';
import type { Job } from '../job';

export function* write({ reader, output, notes }: Job): Generator<number, void> {
  const graph = yield* buildFlameGraph(reader);
  notes.push(...graph.notes);
  // The format has no escapes.
  const names = graph.frames.map((frame) => describeFrame(frame).replaceAll(';', ','));
  for (const loop of graph.loops) {
    for (const { path, selfNs } of loop.stacks()) {
      output.text(`${path.map((frame) => names[frame]).join(';')} ${selfNs}\n`);
      if (output.hasBlocks) yield 1;
    }
  }
}
