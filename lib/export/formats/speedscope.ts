// speedscope's own format. Each loop has two profiles: its flame graph, and its timeline.
import { basename } from 'node:path';
import { loopName } from '../../report/text';
import { buildFlameGraph, type FlameGraph } from '../flame-graph';
import type { Job } from '../job';
import { Output } from '../output';
import { Spool, type SpooledBlock } from '../spool';
import { asPart } from '../steps';
import { exportTimeline } from '../timeline/draw';
import type { Counter, Label, TimelineWriter, Track, TrackInfo } from '../timeline/model';

const ignore = (): void => {};
const UNSHOWN: Track = { begin: ignore, end: ignore, instant: ignore };

/** The frames that all profiles share, as JSON. */
class SharedFrames {
  private readonly indexes = new Map<string, number>();

  indexOf(name: string, file = '', line = 0): number {
    const json = JSON.stringify(file ? { name, file, line } : { name });
    if (!this.indexes.has(json)) this.indexes.set(json, this.indexes.size);
    return this.indexes.get(json) as number;
  }

  toJson(): string {
    return `[${[...this.indexes.keys()].join(',\n')}]`;
  }
}

/** One loop's events. Loops are read side by side, so these wait in the spool for their turn. */
class EventList implements Track {
  readonly blocks: SpooledBlock[] = [];
  readonly unspooled = new Output();
  startNs = Infinity;
  endNs = 0;
  private readonly open: number[] = [];

  constructor(
    readonly name: string,
    private readonly writer: SpeedscopeWriter,
  ) {}

  begin(label: Label, timeNs: number): void {
    const frame = this.writer.frameOf(label);
    this.open.push(frame);
    this.unspooled.text(`${this.startNs < Infinity ? ',' : ''}{"type":"O","frame":${frame},"at":${timeNs}}`);
    this.startNs = Math.min(this.startNs, timeNs);
  }

  end(timeNs: number): void {
    this.unspooled.text(`,{"type":"C","frame":${this.open.pop()},"at":${timeNs}}\n`);
    this.endNs = timeNs;
    if (this.unspooled.hasBlocks)
      this.blocks.push(...this.unspooled.take().map((bytes) => this.writer.spool.put(bytes)));
  }

  instant(): void {}
}

class SpeedscopeWriter implements TimelineWriter {
  readonly pool = 'none';
  readonly spool = new Spool();
  readonly frames = new SharedFrames();
  readonly lists: EventList[] = [];
  private readonly labels = new Map<Label, number>();

  frameOf(label: Label): number {
    const index = this.labels.get(label) ?? this.frames.indexOf(label.name, label.frame?.file, label.frame?.line);
    this.labels.set(label, index);
    return index;
  }

  process(): void {}

  track({ pid, name, kind }: TrackInfo): Track {
    if (kind !== 'loop') return UNSHOWN;
    const list = new EventList(`pid ${pid}, ${name} in order of time`, this);
    this.lists.push(list);
    return list;
  }

  counter(): Counter {
    return ignore;
  }
}

/** A profile, but for its list and the closing brace. */
function profileHead(type: string, name: string, startValue: number, endValue: number): string {
  return JSON.stringify({ type, name, unit: 'nanoseconds', startValue, endValue }).slice(0, -1);
}

function* writeFlameGraphs(graph: FlameGraph, frames: SharedFrames, output: Output): Generator<number, void> {
  const indexes = graph.frames.map((frame) => frames.indexOf(frame.function, frame.file, frame.line));
  for (const [index, loop] of graph.loops.entries()) {
    const weights = Array.from(loop.stacks(), ({ selfNs }) => selfNs);
    const totalNs = weights.reduce((sum, weight) => sum + weight, 0);
    const head = profileHead('sampled', `${loopName(loop)}: flame graph`, 0, totalNs);
    output.text(`${index > 0 ? ',' : ''}\n${head},"weights":[${weights}],"samples":[`);
    let separator = '';
    for (const { path } of loop.stacks()) {
      output.text(`${separator}\n[${path.map((frame) => indexes[frame])}]`);
      separator = ',';
      if (output.hasBlocks) yield 1;
    }
    output.text(']}');
  }
}

function* writeTimelines({ lists, spool }: SpeedscopeWriter, output: Output): Generator<number, void> {
  for (const list of lists.filter(({ startNs }) => startNs < Infinity)) {
    output.text(`,\n${profileHead('evented', list.name, list.startNs, list.endNs)},"events":[`);
    for (const block of list.blocks) {
      output.bytes(spool.get(block));
      yield 1;
    }
    for (const bytes of list.unspooled.take()) output.bytes(bytes);
    output.text(']}');
  }
}

function* writeFlamePart({ reader, output, notes }: Job, frames: SharedFrames): Generator<number, void> {
  const graph = yield* buildFlameGraph(reader);
  notes.push(...graph.notes);
  yield* writeFlameGraphs(graph, frames, output);
}

export function* write(job: Job): Generator<number, void> {
  const { reader, output } = job;
  const writer = new SpeedscopeWriter();
  const head = {
    $schema: 'https://www.speedscope.app/file-format-schema.json',
    exporter: 'loopscope',
    name: basename(reader.path),
  };
  try {
    output.text(`${JSON.stringify(head).slice(0, -1)},"profiles":[`);
    yield* asPart(writeFlamePart(job, writer.frames), 0, 0.3);
    yield* asPart(exportTimeline(job, writer), 0.3, 1);
    yield* writeTimelines(writer, output);
    output.text(`],\n"shared":{"frames":${writer.frames.toJson()}}}\n`);
  } finally {
    writer.spool.remove();
  }
}
