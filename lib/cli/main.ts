#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import { LoopscopeError } from '../errors';
import { plainText } from '../report/terminal';
import { addAttachCommand } from './attach';
import { addBuildCommand } from './build';
import { addCheckCommand } from './check';
import { addDiffCommand } from './diff';
import { addExplainCommand } from './explain';
import { addExportCommand } from './export';
import { addRecordCommand } from './record';
import { addReportCommand } from './report';
import { addTopCommand } from './top';
import { addViewCommand } from './view';

const BAD_USAGE = 2;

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

addRecordCommand(program);
addAttachCommand(program);
addTopCommand(program);
addReportCommand(program);
addExportCommand(program);
addCheckCommand(program);
addDiffCommand(program);
addViewCommand(program);
addExplainCommand(program);
addBuildCommand(program);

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
