import type { Phase } from '../events';
import type { Place, Queue } from './marks';

/** A nextTick callback or a promise job of the script's. */
export interface Job {
  queue: Queue;
  /** What made it: `nextTick`, `then`, `await` and so on. */
  call: string;
  line: number;
}

/** `atNs` is on the trace's clock. `iteration` is absent where the trace has lost that moment. */
export type Step = Place & { iteration?: number; phase: Phase } & (
    | { kind: 'print'; text: string; isError: boolean; isModuleTop: boolean }
    /** A job joins its queue, or leaves it to run. `job` indexes the story's jobs. */
    | { kind: 'queue' | 'run'; job: number }
  );

export interface Story {
  script: string;
  source: string[];
  jobs: Job[];
  steps: Step[];
  /** The script went on for longer than is kept. */
  isCut: boolean;
}
