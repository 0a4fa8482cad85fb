import { accessSync, constants, rmSync, statSync } from 'node:fs';
import { delimiter, join, sep } from 'node:path';
import type { Command } from 'commander';
import { loadAddons } from '../capture/binding';
import { LoopscopeError } from '../errors';
import { plainText } from '../report/terminal';
import { createTraceFile, printReport, type RecordingFlags, recordingSettings, withRecording } from './recording';
import { passOn, runChild, withPreload } from './run-child';

function isRunnable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Checked first, so that a mistyped command does not cost the last run's trace. */
function checkCommand(command: string): void {
  const places = command.includes(sep)
    ? [command]
    : (process.env.PATH ?? '').split(delimiter).map((folder) => join(folder, command));
  if (process.platform === 'win32' || places.some(isRunnable)) return;
  const hint = /\.[cm]?[jt]s$/.test(command) ? `; to run a script, use: loopscope record -- node ${command}` : '';
  throw new LoopscopeError(`cannot run ${command}: command not found, or not executable${hint}`);
}

function reportOrExplain({ output: file, keep, keepSize }: RecordingFlags): void {
  const status = statSync(file, { throwIfNoEntry: false });
  if (status?.isFile() && status.size === 0) {
    rmSync(file);
    const why =
      (keep ?? keepSize)
        ? 'there was no stall, no request and no orderly exit for the flight recorder to write on'
        : 'the command ran no Node process, or cleared NODE_OPTIONS';
    throw new LoopscopeError(`nothing was recorded: ${why}`);
  }
  process.stderr.write('\n');
  printReport(file, file, process.stderr);
}

async function record([command, ...args]: string[], flags: RecordingFlags): Promise<void> {
  if (!command) throw new LoopscopeError('record needs a command to run, as in: loopscope record -- node app.js');
  const { variables } = recordingSettings(flags);
  checkCommand(command);
  loadAddons();
  createTraceFile(flags.output);
  passOn(await runChild(command, args, { ...variables, NODE_OPTIONS: withPreload(require.resolve('../register')) }));
  try {
    reportOrExplain(flags);
  } catch (error) {
    // The exit code is the command's, whatever became of the trace.
    if (!(error instanceof LoopscopeError)) throw error;
    process.stderr.write(`loopscope: ${plainText(error.message)}\n`);
  }
}

export function addCommand(program: Command): void {
  withRecording(program.command('record'))
    .description('run a command, trace every Node process and worker in it, and print the report on stderr')
    .usage('[options] -- <command...>')
    .argument('[command...]', 'the command and its arguments')
    .passThroughOptions()
    .action(record);
}
