import { pipeline } from 'node:stream/promises';
import { setImmediate } from 'node:timers/promises';
import { createGzip } from 'node:zlib';
import { type Selection, TraceReader } from '../analysis/trace-reader';
import { checkName } from '../capture/options';
import { LoopscopeError } from '../errors';
import { writeWhole } from './destination';
import { chooseFormat, type ExportFormat, FORMATS, loadFormat } from './format-list';
import type { Job } from './job';
import { Output } from './output';

export interface ExportOptions extends Selection {
  /** A file, which appears only once it is whole, or a stream, which is left open. */
  output: string | NodeJS.WritableStream;
  /** By default, the one that the file's name ends like. */
  format?: ExportFormat;
  /** Thin a timeline to about this many slices. The default is what the format's viewer bears; Infinity keeps all. */
  maxSlices?: number;
  /** Called often, with a share from 0 to 1. */
  onProgress?: (share: number) => void;
  signal?: AbortSignal;
}

export interface ExportResult {
  format: ExportFormat;
  /** Whether any part of the trace had to be skipped. */
  damaged: boolean;
  /** What was thinned, skipped or missing, in words for a person. */
  notes: string[];
}

const OPTION_NAMES = ['output', 'format', 'maxSlices', 'onProgress', 'signal', 'from', 'to', 'pid'];
const MIN_SLICES = 1000;
/** The longest that an export keeps its caller's loop from turning, give or take a chunk. */
const TURN_MS = 20;

function checkOptions(options: ExportOptions): void {
  for (const name of Object.keys(options ?? {})) checkName(name, OPTION_NAMES);
  const { output, maxSlices = Infinity } = options ?? {};
  if (typeof output === 'string' ? output === '' : typeof output?.write !== 'function')
    throw new LoopscopeError('the output must be a path or a writable stream');
  if (typeof maxSlices !== 'number' || !(maxSlices >= MIN_SLICES))
    throw new LoopscopeError(`the most slices to keep must be a number of at least ${MIN_SLICES}, not ${maxSlices}`);
}

async function* blocksOf(format: ExportFormat, job: Job, options: ExportOptions): AsyncGenerator<Uint8Array> {
  let turnedMs = performance.now();
  for (const share of loadFormat(format)(job)) {
    options.onProgress?.(share);
    if (job.output.hasBlocks) yield* job.output.take();
    if (performance.now() - turnedMs < TURN_MS) continue;
    await setImmediate(undefined, { signal: options.signal });
    turnedMs = performance.now();
  }
  yield* job.output.take();
}

export async function exportTrace(file: string, options: ExportOptions): Promise<ExportResult> {
  checkOptions(options);
  const { output, from, to, pid, signal } = options;
  const format = chooseFormat(options.format, typeof output === 'string' ? output : undefined);
  const { maxSlices = FORMATS[format].maxSlices ?? Infinity } = options;
  const reader = new TraceReader(file, { from, to, pid });
  const job: Job = { reader, output: new Output(), maxSlices, notes: [] };

  const fill = (stream: NodeJS.WritableStream, end = true): Promise<void> => {
    const blocks = blocksOf(format, job, options);
    return FORMATS[format].isGzipped
      ? pipeline(blocks, createGzip(), stream, { signal, end })
      : pipeline(blocks, stream, { signal, end });
  };
  await (typeof output === 'string' ? writeWhole(output, fill) : fill(output, false));

  if (reader.damaged) job.notes.unshift(`${file} is damaged or cut short: all that could be read was exported`);
  return { format, damaged: reader.damaged, notes: [...new Set(job.notes)] };
}
