// What the commands that read a trace have in common.
import type { Command } from 'commander';
import { TraceReader } from '../analysis/trace-reader';
import { reportOn } from '../report/summary';
import type { Report } from '../report/types';
import { parsePid } from './arguments';
import { runWithProgress } from './progress';

export interface SelectionFlags {
  from?: string;
  to?: string;
  pid?: number;
}

export function withSelection(command: Command): Command {
  return command
    .option('--from <time>', 'begin here: a time such as 2.5s, or the name of a mark')
    .option('--to <time>', 'end here')
    .option('--pid <pid>', 'only this process', parsePid);
}

export function openSelection(file: string, { from, to, pid }: SelectionFlags): TraceReader {
  return new TraceReader(file, { from, to, pid });
}

export function reportWithProgress(reader: TraceReader): Report {
  return reportOn(reader, (steps) => runWithProgress('Reading', steps));
}
