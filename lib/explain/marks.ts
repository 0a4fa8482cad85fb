// What `explain` writes into a trace: marks whose names are a prefix and one JSON object.
export const QUEUES = ['sync', 'nextTick', 'promise'] as const;
export type Queue = (typeof QUEUES)[number];

/** A moment in the script. */
export interface Place {
  /** From the start of the loop's stream. */
  atNs: number;
  /** What was running. */
  queue: Queue;
  /** In the script, from 1; 0 if the code was elsewhere. */
  line: number;
}

export type Entry =
  | { kind: 'script'; name: string }
  | { kind: 'source'; text: string }
  | ({ kind: 'print'; text: string; isError: boolean; isModuleTop: boolean } & Place)
  /** Written as the job begins: only then is it certain when it joined its queue. */
  | ({ kind: 'job'; call: string; queued: Place } & Place)
  | { kind: 'full' };

export const MARK_PREFIX = 'explain:';
/** Printed lines and jobs together. Later lines are still labelled, but are not kept in the trace. */
export const MAX_ENTRIES = 2000;
export const MAX_SOURCE_LINES = 300;
/** Short enough for a mark even if JSON needs six characters for each. */
const MAX_TEXT_LENGTH = 140;

export function shorten(text: string): string {
  return text.length > MAX_TEXT_LENGTH ? `${text.slice(0, MAX_TEXT_LENGTH - 1).replace(/\p{Cs}$/u, '')}…` : text;
}

export const toMark = (entry: Entry): string => MARK_PREFIX + JSON.stringify(entry);

function isPlace(value: Partial<Place> | undefined): boolean {
  return Number.isFinite(value?.atNs) && Number.isInteger(value?.line) && QUEUES.includes(value?.queue as Queue);
}

/** Undefined for any other mark, even one of the program's own that has our prefix. */
export function fromMark(name: string): Entry | undefined {
  if (!name.startsWith(`${MARK_PREFIX}{`)) return undefined;
  let entry: Entry;
  try {
    entry = JSON.parse(name.slice(MARK_PREFIX.length));
  } catch {
    return undefined;
  }
  const isValid =
    entry.kind === 'full' ||
    (entry.kind === 'script' && typeof entry.name === 'string') ||
    (entry.kind === 'source' && typeof entry.text === 'string') ||
    (entry.kind === 'print' && typeof entry.text === 'string' && isPlace(entry)) ||
    (entry.kind === 'job' && typeof entry.call === 'string' && isPlace(entry) && isPlace(entry.queued));
  return isValid ? entry : undefined;
}
