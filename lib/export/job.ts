import type { TraceReader } from '../analysis/trace-reader';
import type { Output } from './output';

/** What a format is given. */
export interface Job {
  readonly reader: TraceReader;
  readonly output: Output;
  /** How many slices and counter readings a timeline may have. Infinity turns thinning off. */
  readonly maxSlices: number;
  /** A format adds what the user should know of its output: one line each. */
  readonly notes: string[];
}

/** Yields the share that is done, often enough that what it has written in between is small. */
export type Format = (job: Job) => Generator<number, void>;
