// What the commands that write a trace have in common.
import { closeSync, constants, fchmodSync, fstatSync, openSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Command } from 'commander';
import { SETTINGS, type Setting } from '../capture/environment';
import { checkOptions, type TraceOptions } from '../capture/options';
import { describeFailure, LoopscopeError } from '../errors';
import { holdsSomethingElse } from '../format/foreign-file';
import { plainText } from '../report/terminal';

export interface RecordingFlags {
  output: string;
  stallThreshold?: string;
  profile: boolean;
  microtasks?: boolean;
  allPhases?: boolean;
  maxSize?: string;
  keep?: string;
  keepSize?: string;
}

export function withRecording(command: Command): Command {
  return command
    .option('-o, --output <file>', 'the trace to write', 'trace.loopscope')
    .option('--stall-threshold <time>', 'the shortest stall to report (default: 50ms)')
    .option('--no-profile', 'do not sample JavaScript stacks')
    .option('--microtasks', 'time every nextTick and promise drain')
    .option('--all-phases', 'also report phases that had nothing to run')
    .option('--max-size <size>', 'stop recording when the file is this large (default: 1GB)')
    .option('--keep <time>', 'flight recorder: write only this much before each stall and before the end')
    .option('--keep-size <size>', 'the same, by size');
}

/** The flags as options, and as the variables that give `loopscope/register` the same ones. */
export function recordingSettings(flags: RecordingFlags): {
  options: TraceOptions;
  variables: Partial<Record<Setting, string>>;
} {
  const given: Array<[Setting, string, string | boolean | undefined]> = [
    ['LOOPSCOPE_FILE', '--output', resolve(flags.output)],
    ['LOOPSCOPE_STALL_THRESHOLD', '--stall-threshold', flags.stallThreshold],
    ['LOOPSCOPE_PROFILE', '--no-profile', flags.profile],
    ['LOOPSCOPE_MICROTASKS', '--microtasks', flags.microtasks],
    ['LOOPSCOPE_ALL_PHASES', '--all-phases', flags.allPhases],
    ['LOOPSCOPE_MAX_SIZE', '--max-size', flags.maxSize],
    ['LOOPSCOPE_KEEP', '--keep', flags.keep],
    ['LOOPSCOPE_KEEP_SIZE', '--keep-size', flags.keepSize],
  ];
  const present = given.filter(([, , value]) => value !== undefined);
  const options: TraceOptions = Object.assign(
    {},
    ...present.map(([name, flag, value]) => SETTINGS[name](String(value), flag)),
  );
  checkOptions(options);
  return { options, variables: Object.fromEntries(present.map(([name, , value]) => [name, String(value)])) };
}

/**
 * Makes an empty trace that only its owner can read. It replaces an earlier trace, and nothing else.
 * With `keepsContents`, emptying it is left to the tracer that opens it.
 */
export function createTraceFile(path: string, { keepsContents = false } = {}): void {
  if (path.includes('{pid}'))
    throw new LoopscopeError('every process is recorded into one file, so its name cannot have {pid}');
  if (holdsSomethingElse(path))
    throw new LoopscopeError(`${path} exists and is not a loopscope trace: choose another name for the output`);
  try {
    const fd = openSync(
      path,
      constants.O_WRONLY | constants.O_CREAT | (keepsContents ? 0 : constants.O_TRUNC) | (constants.O_NONBLOCK ?? 0),
      0o600,
    );
    if (!keepsContents && fstatSync(fd).isFile()) fchmodSync(fd, 0o600);
    closeSync(fd);
  } catch (error) {
    throw new LoopscopeError(`cannot write ${path}: ${describeFailure(error)}`);
  }
}

/** The analysis is loaded only now, so that tracing begins sooner. */
export function printReport(file: string, shownAs: string, stream: NodeJS.WriteStream): void {
  const { openSelection, reportWithProgress } = require('./reading') as typeof import('./reading');
  const { formatReport } = require('../report/text') as typeof import('../report/text');
  const report = formatReport(reportWithProgress(openSelection(file, {})), stream);
  stream.write(`${report}\nThe trace is in ${plainText(shownAs)}\n`);
}
