// Checks the C++ against .clang-format. With --write, it reformats.
import { execFileSync, spawnSync } from 'node:child_process';

const files = execFileSync('git', ['ls-files', '--cached', '--others', '--exclude-standard', '*.cc', '*.h'], {
  encoding: 'utf8',
})
  .trim()
  .split('\n');
const mode = process.argv.includes('--write') ? ['-i'] : ['--dry-run', '--Werror'];
const { status, error } = spawnSync('clang-format', [...mode, ...files], { stdio: 'inherit' });
if (error) console.error(`cannot run clang-format: ${error.message}`);
process.exitCode = status ?? 1;
