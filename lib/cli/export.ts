import { parse } from 'node:path';
import { type Command, Option } from 'commander';
import { LoopscopeError } from '../errors';
import type { ExportOptions, ExportResult } from '../export/export-trace';
import { chooseFormat, FORMAT_NAMES, FORMATS } from '../export/format-list';
import { plainText } from '../report/terminal';
import { refuseToOverwrite } from './arguments';
import { ProgressLine } from './progress';
import { type SelectionFlags, withSelection } from './reading';

interface ExportFlags extends SelectionFlags {
  format?: string;
  output?: string;
  thin: boolean;
  maxSlices?: number;
}

const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** From "200000", "200,000", "200k" or "1.5M". */
function parseSliceCount(text: string): number {
  const match = /^\s*(\d+(?:\.\d+)?)\s*([km]?)\s*$/i.exec(text.replace(/[,_](?=\d{3}(\D|$))/g, ''));
  if (!match) throw new LoopscopeError(`--max-slices: "${text}" is not a count such as 200000, 200k or 2M`);
  return Math.round(Number(match[1]) * 1000 ** ['', 'k', 'm'].indexOf(match[2].toLowerCase()));
}

/** A signal still ends the process, but only after the unfinished file has been removed. */
async function exportUntilSignal(file: string, options: ExportOptions): Promise<ExportResult> {
  const { exportTrace } = require('../export/export-trace') as typeof import('../export/export-trace');
  const progress = new ProgressLine('Exporting');
  const stop = new AbortController();
  const onSignal = (signal: NodeJS.Signals): void => stop.abort(signal);
  for (const signal of STOP_SIGNALS) process.once(signal, onSignal);
  try {
    return await exportTrace(file, { ...options, signal: stop.signal, onProgress: (share) => progress.update(share) });
  } finally {
    progress.clear();
    for (const signal of STOP_SIGNALS) process.off(signal, onSignal);
    if (stop.signal.aborted) process.kill(process.pid, stop.signal.reason);
  }
}

async function runExport(file: string, flags: ExportFlags): Promise<void> {
  const format = chooseFormat(flags.format, flags.output);
  const { endings, isBinary, howToOpen } = FORMATS[format];
  const path = flags.output ?? parse(file).name + endings[0];
  const toStdout = path === '-';
  if (!toStdout) refuseToOverwrite(file, path);
  else if (isBinary && process.stdout.isTTY)
    throw new LoopscopeError(`${format} is a binary format: redirect the output, or name a file with -o`);

  const { notes } = await exportUntilSignal(file, {
    from: flags.from,
    to: flags.to,
    pid: flags.pid,
    format,
    output: toStdout ? process.stdout : path,
    maxSlices: flags.thin ? flags.maxSlices : Infinity,
  });
  for (const note of notes) process.stderr.write(`loopscope: ${plainText(note)}\n`);
  if (!toStdout) process.stderr.write(`Wrote ${plainText(path)}: ${howToOpen}\n`);
}

export function addCommand(program: Command): void {
  withSelection(program.command('export'))
    .description('convert a trace for another viewer or tool')
    .argument('<file>', 'a trace')
    .option('-f, --format <format>', `${FORMAT_NAMES.join(', ')} (default: by the ending of the output's name)`)
    .option('-o, --output <file>', 'the file to write, or - for stdout (default: named after the trace)')
    .option('--no-thin', 'keep every slice, even if the viewer cannot bear so many')
    .addOption(
      new Option('--max-slices <count>', 'thin to about this many slices (default: what the viewer bears)')
        .argParser(parseSliceCount)
        .conflicts('thin'),
    )
    .action(runExport);
}
