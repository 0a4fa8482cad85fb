import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { LoopscopeError } from '../errors';

export interface TraceOptions {
  /** Also record to this file. `{pid}` is replaced. */
  file?: string | URL;
  /** Add to the file and not replace it. A file that a live tracer is writing is always joined. */
  append?: boolean;
  /** The shortest stall that is reported. Default 50. */
  stallThresholdMs?: number;
  /** Also report phases in which libuv had nothing of the program's to run. */
  allPhases?: boolean;
  /** Time every nextTick and promise drain, not only those inside a stall. */
  microtasks?: boolean;
  /** Sample JavaScript stacks, for flame charts and for blame inside native calls. */
  profile?: boolean;
  /** Recording stops when the file reaches this size. Default 1000. */
  maxFileMegabytes?: number;
  /** Be a flight recorder: hold this much in memory, and write it on a stall, on `save()` and at the end. */
  keepSeconds?: number;
  /** The same, by size. With only `keepSeconds`, it is 32. */
  keepMegabytes?: number;
  /** Use the back end that other platforms get, which has fewer boundaries and no pool. */
  portable?: boolean;
}

export type CheckedOptions = Omit<TraceOptions, 'file'> & { file?: string };

/** For a number, its least and greatest values. For an object, a method by which it is known. */
export type Expectation = 'boolean' | 'path' | readonly [number, number] | { method: string; is: string };

export const TRACE_OPTIONS: Record<keyof TraceOptions, Expectation> = {
  file: 'path',
  append: 'boolean',
  stallThresholdMs: [1, 3_600_000],
  allPhases: 'boolean',
  microtasks: 'boolean',
  profile: 'boolean',
  maxFileMegabytes: [0.001, 1e7],
  keepSeconds: [0.1, 86_400],
  keepMegabytes: [0.01, 4096],
  portable: 'boolean',
};

/** The known name that has the most pairs of letters in common with a misspelt one. */
export function closestName(given: string, known: readonly string[]): string | undefined {
  const pairsOf = (name: string): Set<string> =>
    new Set([...` ${name.toLowerCase()}`].map((_, at) => ` ${name.toLowerCase()} `.slice(at, at + 2)));
  const pairs = pairsOf(given);
  const likeness = (name: string): number =>
    [...pairsOf(name)].filter((pair) => pairs.has(pair)).length / Math.max(pairs.size, pairsOf(name).size);
  const [best] = known.toSorted((left, right) => likeness(right) - likeness(left));
  return likeness(best) >= 0.4 ? best : undefined;
}

export function checkName(name: string, known: readonly string[]): void {
  if (known.includes(name)) return;
  const closest = closestName(name, known);
  const hint = closest ? `did you mean "${closest}"?` : `the options are ${known.join(', ')}`;
  throw new LoopscopeError(`unknown option "${name}"; ${hint}`);
}

function checkOption(name: string, value: unknown, known: Record<string, Expectation>): void {
  checkName(name, Object.keys(known));
  if (value === undefined) return;
  const expected = known[name];
  const refuse = (wanted: string): never => {
    const given =
      typeof value === 'string'
        ? JSON.stringify(value)
        : typeof value === 'object' && value
          ? 'an object'
          : String(value);
    throw new LoopscopeError(`option "${name}" must be ${wanted}, not ${given}`);
  };
  if (expected === 'boolean') {
    if (typeof value !== 'boolean') refuse('true or false');
  } else if (expected === 'path') {
    const isPath =
      typeof value === 'string'
        ? value !== '' && !value.includes('\0')
        : value instanceof URL && value.protocol === 'file:';
    if (!isPath) refuse('a path');
  } else if ('method' in expected) {
    if (typeof Object(value)[expected.method] !== 'function') refuse(expected.is);
  } else if (typeof value !== 'number' || !(value >= expected[0] && value <= expected[1])) {
    refuse(`a number from ${expected[0]} to ${expected[1]}`);
  }
}

/** Throws for an option that is unknown or wrong. */
export function checkAgainst(options: object, known: Record<string, Expectation>): void {
  if (Object.prototype.toString.call(options) !== '[object Object]')
    throw new LoopscopeError(`the options must be an object, with any of ${Object.keys(known).join(', ')}`);
  for (const [name, value] of Object.entries(options)) checkOption(name, value, known);
}

/** The file comes back as an absolute path. */
export function checkOptions(options: TraceOptions): CheckedOptions {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw new LoopscopeError("trace() takes an object of options, as in trace({ file: 'app.loopscope' })");
  }
  checkAgainst(options, TRACE_OPTIONS);
  const { file } = options;
  if (file !== undefined) {
    return {
      ...options,
      file: resolve((typeof file === 'string' ? file : fileURLToPath(file)).replaceAll('{pid}', String(process.pid))),
    };
  }
  const needsFile = (['keepSeconds', 'keepMegabytes'] as const).find((name) => options[name] !== undefined);
  if (needsFile) throw new LoopscopeError(`option "${needsFile}" needs a "file" to write to`);
  return { ...options, file };
}
