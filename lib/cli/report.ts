import type { Command } from 'commander';
import { formatReport } from '../report/text';
import { openSelection, reportWithProgress, type SelectionFlags, withSelection } from './reading';

export function addCommand(program: Command): void {
  withSelection(program.command('report'))
    .description('print the findings, then the loop, the phases and the pool')
    .argument('<file>', 'a trace')
    .option('--json', 'print JSON')
    .action((file: string, flags: SelectionFlags & { json?: boolean }) => {
      const report = reportWithProgress(openSelection(file, flags));
      process.stdout.write(flags.json ? `${JSON.stringify(report, null, 2)}\n` : formatReport(report, process.stdout));
    });
}
