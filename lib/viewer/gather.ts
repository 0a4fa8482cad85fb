// Reads a trace into the page's data.

import { basename } from 'node:path';
import { type Observer, tee } from '../analysis/observer';
import { TraceReader } from '../analysis/trace-reader';
import { readStory } from '../explain/story';
import { readWithLookahead, type TraceSource } from '../export/lookahead';
import { StackTable } from '../export/stack-table';
import { asPart } from '../export/steps';
import { drawTimeline } from '../export/timeline/draw';
import { Flag } from '../format/records';
import { Summary } from '../report/summary';
import { caveatsOf, loopName } from '../report/text';
import type { Finding, Report } from '../report/types';
import { formatCount } from '../units';
import { CallTreeWriter } from './call-tree';
import { stepsOf, toSeries } from './column-writers';
import type { FindingData, LoopData, PageData, PoolData } from './data';
import { frameLabel, Labels, pageText } from './labels';
import { EvenSample, LongestStalls, LoopNotes, type Sample, type SharedNotes, samplesOf } from './loop-notes';
import { PageTimeline } from './timeline-writer';

const MAX_LOOPS = 200;
const MAX_FINDINGS = 100;
/** What the other kinds of thing may number, as shares of the timeline's slices. */
const SHARES = { samples: 1 / 3, stalls: 1 / 30, marks: 1 / 120 };

function toFindingData({ cause, phase, culprit, count, totalNs, maxNs, advice, worst, ongoing }: Finding): FindingData {
  return {
    cause,
    phase,
    count,
    totalNs,
    maxNs,
    worst,
    ongoing,
    advice: pageText(advice),
    culprit: culprit && frameLabel(culprit),
  };
}

/** Those with the most stalls, and then the busiest, in their own order. */
function chooseLoops(loops: LoopData[]): LoopData[] {
  const busyNs = ({ summary }: LoopData): number => summary.durationNs - summary.waitNs;
  const ranked = loops.toSorted(
    (left, right) => right.summary.stalls - left.summary.stalls || busyNs(right) - busyNs(left),
  );
  const chosen = new Set(ranked.slice(0, MAX_LOOPS));
  return loops.filter((loop) => chosen.has(loop));
}

class Gathering {
  private readonly labels = new Labels();
  private readonly timeline = new PageTimeline(this.labels);
  private readonly table = new StackTable();
  private readonly callTree = new CallTreeWriter(this.table, this.labels);
  private readonly summary = new Summary();
  /** Every read meets the loops in the same order, and that numbers them. */
  private readonly loops: Array<{ notes: LoopNotes; summarizer: ReturnType<Summary['loop']> }> = [];
  private readonly shared: SharedNotes;
  private readonly samples: EvenSample<Sample>;

  constructor(
    private readonly reader: TraceReader,
    private readonly maxSlices: number,
  ) {
    const limitOf = (share: number): number => Math.ceil(maxSlices * share);
    this.shared = {
      stalls: new LongestStalls(limitOf(SHARES.stalls)),
      marks: new EvenSample(limitOf(SHARES.marks)),
    };
    this.samples = new EvenSample(limitOf(SHARES.samples));
  }

  *run(): Generator<number, PageData> {
    const { reader, shared, samples } = this;
    const drawn = yield* asPart(drawTimeline(this.sourceTakingNotes(), this.timeline, this.maxSlices), 0, 0.8);
    if (this.loops.some(({ notes }) => notes.info.flags & Flag.profile)) {
      let loop = 0;
      const gcNode = this.table.nodeOf([{ function: '(garbage collector)', file: '', line: 0 }]);
      yield* asPart(
        readWithLookahead(reader, this.table, {
          loop: (_info, upcoming) => samplesOf(loop++, upcoming, gcNode, samples),
        }),
        0.8,
        1,
      );
    }

    const report = this.summary.report(reader);
    const all = this.assembleLoops().filter(({ phases }) => phases.uses.length > 0);
    const loops = chooseLoops(all);
    const kept = (count: number, of: number, what: string): string[] =>
      count < of ? [`It has ${formatCount(count)} of the ${formatCount(of)} ${what}.`] : [];
    const omissions = [
      ...drawn.omissions.map((note) => `${note[0].toUpperCase()}${note.slice(1)}.`),
      ...kept(loops.length, all.length, 'loops, those with the most stalls and work'),
      ...kept(MAX_FINDINGS, report.findings.length, 'findings, the worst'),
      ...kept(shared.stalls.list().length, shared.stalls.seen, 'stalls, the longest'),
      ...kept(shared.marks.items.length, shared.marks.seen, 'marks, evenly chosen'),
      ...kept(samples.items.length, samples.seen, 'samples for the flame graph, evenly chosen'),
    ];
    if (omissions.length > 0) omissions.push('For full detail, make a page of a part with --from, --to or --pid.');
    return {
      file: pageText(basename(reader.path)),
      range: reader.range,
      time: report.start.time,
      caveats: caveatsOf(report),
      omissions,
      findings: report.findings.slice(0, MAX_FINDINGS).map(toFindingData),
      labels: this.labels.list,
      callTree: this.callTree.tree,
      loops,
      pools: this.assemblePools(loops, report),
      // A step-through is of the whole script, whatever range is selected.
      story:
        shared.storyPid === undefined ? undefined : readStory(new TraceReader(reader.path, { pid: shared.storyPid })),
    };
  }

  /** The report and the notes ride along on the timeline's first read. */
  private sourceTakingNotes(): TraceSource {
    const { reader, summary, loops } = this;
    const summaries: Observer = {
      pool: (info) => summary.pool(info),
      loop: (info) => {
        const notes = new LoopNotes(info, loops.length, reader.range, this.shared);
        return loops[loops.push({ notes, summarizer: summary.loop(info) }) - 1].summarizer;
      },
    };
    const rider = tee(summaries, { loop: () => loops.at(-1)?.notes });
    let reads = 0;
    return {
      range: reader.range,
      pids: reader.pids,
      read: (observer) => reader.read(reads++ === 0 ? tee(observer, rider) : observer),
    };
  }

  private assembleLoops(): LoopData[] {
    const { labels, samples, shared } = this;
    const { fromNs, toNs } = this.reader.range;
    const loops = this.loops.map(({ notes, summarizer }, at): LoopData => {
      const { process, phases, stacks, gc, drains } = this.timeline.loops[at];
      return {
        name: loopName(notes.info),
        process,
        summary: summarizer.summarize(fromNs, toNs),
        isProfiled: (notes.info.flags & Flag.profile) !== 0,
        phases: phases.columns,
        delay: notes.delaySeries(),
        stacks: stacks.map(({ columns }) => columns),
        gc: gc.columns,
        drains: drains.columns,
        stalls: [],
        marks: [],
        samples: { timeStepsNs: [], weightsNs: [], nodes: [] },
      };
    });
    for (const { loop, stall } of shared.stalls
      .list()
      .toSorted((left, right) => left.stall.startNs - right.stall.startNs)) {
      const { type: _type, id: _id, stack: _stack, culprit, ...figures } = stall;
      loops[loop].stalls.push({ ...figures, culprit: culprit && labels.ofFrame(culprit) });
    }
    for (const { loop, name, startNs } of shared.marks.items) loops[loop].marks.push({ name: pageText(name), startNs });
    for (const { loop, timeNs, weightNs, phase, node } of samples.items) {
      const columns = loops[loop].samples;
      columns.timeStepsNs.push(timeNs);
      columns.weightsNs.push(weightNs * samples.stride);
      columns.nodes.push(this.callTree.nodeOf(phase, node));
    }
    for (const { samples } of loops) samples.timeStepsNs = stepsOf(samples.timeStepsNs);
    return loops;
  }

  private assemblePools(loops: readonly LoopData[], report: Report): PoolData[] {
    return [...this.timeline.pools].flatMap(([process, { threads, queued }]) => {
      const pid = loops.find((loop) => loop.process === process)?.summary.pid;
      const sizes = new Set(report.pools.filter((pool) => pool.pid === pid).map(({ size }) => size));
      if (pid === undefined || sizes.size === 0) return [];
      const lanes = threads.map(({ name, spans }) => ({ name, tasks: spans.columns }));
      return [
        { pid, process, size: sizes.size === 1 ? [...sizes][0] : undefined, queued: toSeries(queued), threads: lanes },
      ];
    });
  }
}

/** Thins the timeline to about `maxSlices`, and the rest in proportion. Yields the share that is done. */
export function gather(reader: TraceReader, maxSlices: number): Generator<number, PageData> {
  return new Gathering(reader, maxSlices).run();
}
