import { rmSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { styleText } from 'node:util';
import type { Command } from 'commander';
import { TraceReader } from '../analysis/trace-reader';
import { loadAddons } from '../capture/binding';
import { LoopscopeError } from '../errors';
import { HEADER } from '../explain/labels';
import { lessonsOf } from '../explain/lessons';
import { type ExplainSettings, SETTINGS_VARIABLE } from '../explain/settings';
import { readStory } from '../explain/story';
import { plainText } from '../report/terminal';
import { refuseToOverwrite } from './arguments';
import { createTraceFile } from './recording';
import { passOn, runChild } from './run-child';
import { makeScratchFolder } from './scratch-folder';

const say = (text: string): boolean => process.stderr.write(`${styleText('dim', text, { stream: process.stderr })}\n`);

/** The file that `node NAME` would run. */
function findScript(name: string): string {
  try {
    return require.resolve(resolve(name));
  } catch {
    const isFolder = statSync(name, { throwIfNoEntry: false })?.isDirectory();
    throw new LoopscopeError(
      `cannot run ${name}: ${isFolder ? 'it is a folder with no main script' : 'there is no such script'}`,
    );
  }
}

function conclude(file: string, output: string | undefined): void {
  const story = readStory(new TraceReader(file));
  if (!story) return;
  if (!story.steps.some(({ kind }) => kind === 'print') && !story.isCut)
    say('Nothing was printed through console, process.stdout or process.stderr.');
  for (const lesson of lessonsOf(story)) say(`\n${lesson}`);
  if (output) say(`\nTo step through it: loopscope view ${plainText(output)}`);
}

async function explain(words: string[], { output }: { output?: string }): Promise<void> {
  // `record` takes a whole command, so people type one here too.
  const [name, ...args] = words[0] === 'node' && words.length > 1 ? words.slice(1) : words;
  const script = findScript(name);
  const { v8 } = loadAddons();
  if (output !== undefined) {
    refuseToOverwrite(script, output);
    createTraceFile(output);
  }
  const scratch = output === undefined ? makeScratchFolder() : undefined;
  const file = scratch ? join(scratch, 'trace.loopscope') : resolve(output as string);
  const settings: ExplainSettings = { script, file, stepThrough: !scratch };
  if (typeof v8 === 'string')
    say(`A microtask that Node or an addon queues without a promise cannot be told from other code: ${v8}.`);
  say(HEADER);
  try {
    const flags = ['--require', require.resolve('../explain/preload')];
    passOn(
      await runChild(process.execPath, [...flags, resolve(name), ...args], {
        [SETTINGS_VARIABLE]: JSON.stringify(settings),
      }),
    );
    conclude(file, output);
  } catch (error) {
    // Once the script has run, the exit code is its own, whatever became of the trace.
    if (!(error instanceof LoopscopeError) || process.exitCode === undefined) throw error;
    say(`loopscope: ${plainText(error.message)}`);
  } finally {
    if (scratch) rmSync(scratch, { recursive: true, force: true });
  }
}

export function addCommand(program: Command): void {
  program
    .command('explain')
    .description('run a small script, and label each line that it prints with its iteration, phase and queue')
    .usage('[options] <script> [-- arguments...]')
    .argument('<script...>', 'a CommonJS or ES module, and its arguments')
    .option('-o, --output <file>', 'keep the trace, to step through with "loopscope view"')
    .action(explain);
}
