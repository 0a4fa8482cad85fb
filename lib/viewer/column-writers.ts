// Writers of the columns that data.ts describes.
import { LOST, type PhaseColumns, type SeriesColumns, type SpanColumns } from './data';

/** Each number less the one before it. */
export const stepsOf = (values: readonly number[]): number[] =>
  values.map((value, at) => value - (values[at - 1] ?? 0));

export function toSeries(points: Array<[timeNs: number, value: number]>): SeriesColumns {
  points.sort((left, right) => left[0] - right[0]);
  return {
    timeStepsNs: stepsOf(points.map(([timeNs]) => Math.round(timeNs))),
    values: points.map(([, value]) => value),
  };
}

/** Spans must be added in order. */
export class SpanWriter {
  readonly columns: SpanColumns = { startStepsNs: [], lengthsNs: [], idleNs: [], counts: [], labels: [] };
  private lastStartNs = 0;

  add(label: number, startNs: number, endNs: number, count = 1, busyNs = endNs - startNs): void {
    const { columns } = this;
    columns.startStepsNs.push(startNs - this.lastStartNs);
    columns.lengthsNs.push(endNs - startNs);
    columns.idleNs.push(endNs - startNs - busyNs);
    columns.counts.push(count);
    columns.labels.push(label);
    this.lastStartNs = startNs;
  }
}

export class PhaseWriter {
  readonly columns: PhaseColumns = { startNs: 0, uses: [], lengthsNs: [], counts: [], iterationSteps: [] };
  private endNs: number | undefined;
  private iteration = 0;

  /** Call it ahead of each phase or block. Time that nothing has covered was not recorded. */
  moveTo(startNs: number): void {
    if (this.endNs === undefined) this.columns.startNs = this.endNs = startNs;
    this.add(LOST, startNs - this.endNs);
  }

  add(use: number, lengthNs: number, iteration = this.iteration, count = 0): void {
    if (lengthNs <= 0) return;
    const { columns } = this;
    columns.uses.push(use);
    columns.lengthsNs.push(lengthNs);
    columns.counts.push(count);
    columns.iterationSteps.push(iteration - this.iteration);
    this.iteration = iteration;
    this.endNs = (this.endNs ?? 0) + lengthNs;
  }

  /** `totalsNs` is by the indexes of USES. */
  addBlock(totalsNs: readonly number[], iteration: number, phases: number): void {
    const first = totalsNs.findIndex((ns) => ns > 0);
    for (const [use, ns] of totalsNs.entries()) this.add(use, ns, iteration, use === first ? phases : -1);
  }
}
