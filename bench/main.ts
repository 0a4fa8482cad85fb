// Runs every benchmark, or those that are named, one after another, and prints Markdown.
import { execFileSync } from 'node:child_process';
import { cpus, release } from 'node:os';
import { join } from 'node:path';

const ALL = ['overhead', 'footprint', 'reading', 'exports', 'page', 'attach', 'metrics'];
const named = process.argv.slice(2);

console.log(`Node ${process.versions.node} on Linux ${release()}, with ${cpus().length} cores of ${cpus()[0].model}.`);
for (const name of named.length > 0 ? named : ALL) {
  if (!ALL.includes(name)) throw new Error(`there is no benchmark "${name}"; choose from ${ALL.join(', ')}`);
  execFileSync(process.execPath, [require.resolve('tsx/cli'), join(__dirname, `${name}.ts`)], { stdio: 'inherit' });
}
