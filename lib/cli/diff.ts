import type { Command } from 'commander';
import { diff } from '../gates/diff';
import { survey } from '../gates/survey';
import { formatDiff } from '../gates/text';
import { parsePid } from './arguments';
import { openSelection, type SelectionFlags, withSelection } from './reading';

interface DiffFlags extends SelectionFlags {
  afterFrom?: string;
  afterTo?: string;
  afterPid?: number;
  json?: boolean;
}

function printDiff(beforeFile: string, afterFile: string, flags: DiffFlags): void {
  const { afterFrom, afterTo, afterPid = flags.pid } = flags;
  const afterRange = afterFrom === undefined && afterTo === undefined ? flags : { from: afterFrom, to: afterTo };
  // Both are opened first, so that a wrong second name is not found out only after a long read.
  const before = openSelection(beforeFile, flags);
  const after = openSelection(afterFile, { ...afterRange, pid: afterPid });
  const result = diff(survey(before), survey(after));
  process.stdout.write(flags.json ? `${JSON.stringify(result, null, 2)}\n` : formatDiff(result, process.stdout));
}

export function addCommand(program: Command): void {
  withSelection(program.command('diff'))
    .description('show what got better or worse between two traces, and the findings that came and went')
    .argument('<before>', 'a trace')
    .argument('<after>', 'a later trace, or the same one')
    .option('--after-from <time>', 'give the second trace a range of its own, which begins here')
    .option('--after-to <time>', 'and ends here')
    .option('--after-pid <pid>', 'only this process of the second trace', parsePid)
    .option('--json', 'print JSON')
    .action(printDiff);
}
