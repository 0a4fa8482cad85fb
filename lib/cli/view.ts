import { join, parse } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { Command } from 'commander';
import type { TraceReader } from '../analysis/trace-reader';
import { LoopscopeError } from '../errors';
import { writeWhole } from '../export/destination';
import { plainText } from '../report/terminal';
import type { Page } from '../viewer/html';
import { openInBrowser } from '../viewer/open-browser';
import { refuseToOverwrite } from './arguments';
import { runWithProgress } from './progress';
import { openSelection, type SelectionFlags, withSelection } from './reading';
import { makeScratchFolder } from './scratch-folder';

const say = (text: string): boolean => process.stderr.write(`${plainText(text)}\n`);

function pageOf(reader: TraceReader): Page {
  const { makePage } = require('../viewer/html') as typeof import('../viewer/html');
  let page: Page = { html: '', notes: [] };
  function* steps(): Generator<number> {
    page = yield* makePage(reader);
  }
  runWithProgress('Making the page', steps());
  return page;
}

async function view(file: string, flags: SelectionFlags & { output?: string }): Promise<void> {
  const { output } = flags;
  if (output === '') throw new LoopscopeError('--output needs the name of a file');
  if (output !== undefined) refuseToOverwrite(file, output);
  const { html, notes } = pageOf(openSelection(file, flags));
  const path = output ?? join(makeScratchFolder(), `${parse(file).name}.html`);
  if (path === '-') process.stdout.write(html);
  else await writeWhole(path, (stream) => pipeline([html], stream));

  for (const note of notes) say(`loopscope: ${note}`);
  if (path !== '-') say(`Wrote ${path}`);
  if (output === undefined && !(await openInBrowser(path)))
    say('No browser could be started here: open that file in one.');
}

export function addCommand(program: Command): void {
  withSelection(program.command('view'))
    .description('make one self-contained, interactive page of a trace, and open it')
    .argument('<file>', 'a trace')
    .option('-o, --output <page>', 'write the page here, or to stdout with -, and do not open it')
    .action(view);
}
