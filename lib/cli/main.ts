#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import { LoopscopeError } from '../errors';
import { plainText } from '../report/terminal';

const BAD_USAGE = 2;
/** Each is a module in this folder. */
const COMMANDS = ['record', 'attach', 'top', 'report', 'export', 'check', 'diff', 'view', 'explain', 'build'];

interface CommandModule {
  addCommand(program: Command): void;
}

function complain(message: string): void {
  process.stderr.write(`loopscope: ${plainText(message)}\n`);
}

const program = new Command('loopscope')
  .description('Finds which phase, which function and what cause is behind event-loop latency')
  .version(require('../../package.json').version)
  .enablePositionalOptions()
  .configureOutput({
    outputError: (text) =>
      complain(
        text
          .replace(/^error: /, '')
          .trim()
          .replaceAll('\n', ' '),
      ),
  })
  .exitOverride();

// Loading only the one that was asked for saves a third of the time to start.
const asked = COMMANDS.filter((name) => name === process.argv[2]);
for (const name of asked.length > 0 ? asked : COMMANDS) (require(`./${name}`) as CommandModule).addCommand(program);

// A reader such as `head` may close the pipe when it has seen enough.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') complain(`cannot write the output: ${error.message}`);
  process.exit(error.code === 'EPIPE' ? undefined : BAD_USAGE);
});

program.parseAsync().catch((error: unknown) => {
  if (error instanceof LoopscopeError) complain(error.message);
  else if (!(error instanceof CommanderError)) throw error;
  process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? 0 : BAD_USAGE;
});
