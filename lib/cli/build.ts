import type { Command } from 'commander';
import { loadAddons } from '../capture/binding';
import { LoopscopeError } from '../errors';
import { buildFromSource } from '../install/from-source';
import { plainText } from '../report/terminal';

export function addCommand(program: Command): void {
  program
    .command('build')
    .description('compile the addons for this platform and this Node, where the package has none')
    .action(() => {
      const folder = buildFromSource();
      const { v8 } = loadAddons();
      if (typeof v8 === 'string') throw new LoopscopeError(v8);
      process.stdout.write(`Built the addons for Node ${process.versions.node} in ${plainText(folder)}\n`);
    });
}
