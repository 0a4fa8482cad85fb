import type { Range } from '../analysis/context';
import type { LoopInfo, Observer, StreamInfo } from '../analysis/observer';
import type { TraceReader } from '../analysis/trace-reader';
import { Findings, momentAt } from './findings';
import { LoopSummarizer } from './loop-summarizer';
import { PoolSummarizer } from './pool-summarizer';
import type { Report } from './types';

/** What a report needs to know of the trace as a whole. A TraceReader is one. */
export interface ReportSource {
  readonly range: Range;
  readonly wallOriginMs: number;
  readonly damaged: boolean;
}

/** The observer that makes reports. It can report at any time, and go on. */
export class Summary implements Observer {
  private readonly findings = new Findings();
  private readonly loops: LoopSummarizer[] = [];
  private readonly pools: PoolSummarizer[] = [];

  loop(info: LoopInfo): LoopSummarizer {
    return this.loops[this.loops.push(new LoopSummarizer(info, this.findings)) - 1];
  }

  pool(info: StreamInfo): PoolSummarizer {
    return this.pools[this.pools.push(new PoolSummarizer(info, this.findings)) - 1];
  }

  report({ range, wallOriginMs, damaged }: ReportSource): Report {
    const { loops, pools } = this;
    const provisional = [
      ...loops.flatMap((loop) => loop.provisional()),
      ...pools.flatMap((pool) => pool.contention.provisional()),
    ];
    const summaries = loops.map((loop) => loop.summarize(range.fromNs, range.toNs));
    return {
      damaged,
      lostEvents: [...loops, ...pools].reduce((sum, stream) => sum + stream.lostEvents, 0),
      start: momentAt(range.fromNs, wallOriginMs),
      durationNs: range.toNs - range.fromNs,
      findings: this.findings.list(wallOriginMs, provisional),
      startup: loops.flatMap((loop) => loop.summarizeStartup()),
      loops: summaries.filter((loop) => loop.startNs <= range.toNs && (loop.durationNs > 0 || range.fromNs === 0)),
      pools: pools.map((pool) => pool.summarize()),
    };
  }
}

/** `run` takes the steps of the reading, each of which yields the share that is done. */
export function reportOn(reader: TraceReader, run?: (steps: Iterable<number>) => void): Report {
  const summary = new Summary();
  if (run) run(reader.read(summary));
  else reader.readAll(summary);
  return summary.report(reader);
}
