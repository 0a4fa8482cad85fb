import { type Command, Option } from 'commander';
import { LoopscopeError } from '../errors';
import { type Budgets, check } from '../gates/check';
import { FIGURES, type FigureName } from '../gates/figures';
import { survey } from '../gates/survey';
import { formatCheck } from '../gates/text';
import { parseDuration } from '../units';
import { openSelection, type SelectionFlags, withSelection } from './reading';

const BUDGET_BROKEN = 1;

/** "80%" or "0.8". */
function parseShare(text: string, what: string): number {
  const [, number, percent] = /^\s*(\d+\.?\d*|\.\d+)\s*(%?)\s*$/.exec(text) ?? [];
  const share = Number(number) / (percent ? 100 : 1);
  if (!(share <= 1)) throw new LoopscopeError(`${what}: "${text}" is not a share such as 80% or 0.8`);
  return share;
}

export function addCommand(program: Command): void {
  const budgets: Budgets = {};
  const command = program
    .command('check')
    .description('hold a trace to budgets: exit 1 if one is broken, or cannot be shown to be met')
    .argument('<file>', 'a trace');
  for (const [name, { label, unit }] of Object.entries(FIGURES)) {
    const [placeholder, parse, example] =
      unit === 'ns' ? ['time', parseDuration, '100ms'] : ['share', parseShare, '80%'];
    const option = new Option(`--max-${name} <${placeholder}>`, `a budget for the ${label}, such as ${example}`);
    command.addOption(option.argParser((text) => (budgets[name as FigureName] = parse(text, `--max-${name}`))));
  }
  withSelection(command)
    .option('--json', 'print JSON')
    .action((file: string, flags: SelectionFlags & { json?: boolean }) => {
      if (Object.keys(budgets).length === 0)
        throw new LoopscopeError('check needs a budget, as in: loopscope check trace.loopscope --max-stall 100ms');
      const result = check(survey(openSelection(file, flags)), budgets);
      if (!result.passed) process.exitCode = BUDGET_BROKEN;
      process.stdout.write(flags.json ? `${JSON.stringify(result, null, 2)}\n` : formatCheck(result, process.stdout));
    });
}
