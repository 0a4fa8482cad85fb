// Reads the marks of `explain` back, as the steps that the script took.
import type { LoopInfo } from '../analysis/observer';
import type { TraceReader } from '../analysis/trace-reader';
import { PHASES, type Phase } from '../events';
import { type Entry, fromMark, MAX_ENTRIES, MAX_SOURCE_LINES, type Place } from './marks';
import type { Step, Story } from './story-types';

function entriesOf(reader: TraceReader): { owner: LoopInfo; entries: Entry[] } | undefined {
  let owner: LoopInfo | undefined;
  const entries: Entry[] = [];
  reader.readAll({
    loop: (info) => ({
      mark({ name }) {
        const entry = fromMark(name);
        if (entry?.kind === 'script') owner ??= info;
        if (entry && owner === info && entries.length < MAX_ENTRIES + MAX_SOURCE_LINES + 2) entries.push(entry);
      },
    }),
  });
  return owner && { owner, entries };
}

/** Gives each step, in order, the iteration and the phase that the trace has for its time. */
function placeInLoop(reader: TraceReader, owner: LoopInfo, steps: Step[]): void {
  let next = 0;
  reader.readAll({
    loop: (info) =>
      info.process === owner.process && info.threadId === owner.threadId && info.startNs === owner.startNs
        ? {
            phase(phase, startNs, durationNs) {
              for (; next < steps.length && steps[next].atNs < startNs + durationNs; next++) {
                if (steps[next].atNs >= startNs)
                  Object.assign(steps[next], { iteration: info.iteration, phase: PHASES[phase] });
              }
            },
          }
        : undefined,
  });
}

/** Undefined unless `explain` made the trace. The reader must have the whole of it. */
export function readStory(reader: TraceReader): Story | undefined {
  const found = entriesOf(reader);
  if (!found) return undefined;
  const story: Story = { script: '', source: [], jobs: [], steps: [], isCut: false };
  const at = ({ atNs, queue, line }: Place) => ({
    atNs: found.owner.startNs + atNs,
    queue,
    line,
    phase: 'unknown' as Phase,
  });
  for (const entry of found.entries) {
    if (entry.kind === 'script') story.script = entry.name;
    else if (entry.kind === 'source') story.source.push(entry.text);
    else if (entry.kind === 'full') story.isCut = true;
    else if (entry.kind === 'print') {
      const { text, isError, isModuleTop } = entry;
      story.steps.push({ kind: 'print', text, isError, isModuleTop, ...at(entry) });
    } else {
      const job = story.jobs.push({ queue: entry.queue, call: entry.call, line: entry.line }) - 1;
      story.steps.push({ kind: 'queue', job, ...at(entry.queued) }, { kind: 'run', job, ...at(entry) });
    }
  }
  story.steps.sort((left, right) => left.atNs - right.atNs);
  placeInLoop(reader, found.owner, story.steps);
  return story;
}
