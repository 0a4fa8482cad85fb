// The timeline that every format with tracks is an adapter for.
import type { Frame } from '../../events';

export type Category =
  'phase' | 'wait' | 'js' | 'gc' | 'microtasks' | 'stall' | 'mark' | 'task' | 'call' | 'merged' | 'lost';

/** A figure that is unknown is undefined. Numbers are whole, and none is negative. */
export type Details = Readonly<Record<string, number | string | boolean | undefined>>;

/** What a slice is called. Slices of one name share the object, so a writer can key on it. */
export interface Label {
  readonly category: Category;
  readonly name: string;
  /** For the category `js`. */
  readonly frame?: Frame;
}

export interface TrackInfo {
  /** The process's own pid, or a stand-in if another process of the trace had it. */
  readonly pid: number;
  /** Unique in the timeline, and equal to no pid. */
  readonly id: number;
  readonly name: string;
  /** `loop` has phases; `notes`, a loop's stalls and marks; `calls`, its submits and callbacks; `pool`, tasks. */
  readonly kind: 'loop' | 'notes' | 'calls' | 'pool';
}

/**
 * Slices come in order of time and nest: each `end` closes the latest `begin`. Instants come in any order.
 * The events of one `flow`, a number from 1, are a task's submit, its run and its callback.
 */
export interface Track {
  begin(label: Label, timeNs: number, details?: Details, flow?: number): void;
  end(timeNs: number): void;
  instant(label: Label, timeNs: number, details?: Details, flow?: number, endsFlow?: boolean): void;
}

/** Readings come in any order. */
export type Counter = (timeNs: number, value: number) => void;

export interface TimelineWriter {
  /** How much of the pool it shows: nothing, tasks and counters, or those and flows. */
  readonly pool: 'none' | 'tasks' | 'flows';
  process(pid: number, name: string): void;
  track(info: TrackInfo): Track;
  counter(pid: number, id: number, name: string): Counter;
}
