// Records the example service under load, with four of its faults switched on, and prints the report.
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { mkdirSync } = require('node:fs');
const { join } = require('node:path');
const autocannon = require('autocannon');

const TRACE = 'out/demo/demo.loopscope';
const FAULTS = ['json', 'pool', 'promises', 'sync-io'];
const SECONDS = 9;

async function main() {
  process.chdir(join(__dirname, '..'));
  mkdirSync('out/demo', { recursive: true });
  const command = [
    'dist/cli/main.js',
    'record',
    '-o',
    TRACE,
    '--',
    process.execPath,
    'examples/service/server.cjs',
    ...FAULTS,
  ];
  // The report comes on the recorder's stderr, and is this demo's output.
  const recorder = spawn(process.execPath, command, { stdio: ['ignore', 'pipe', process.stdout] });
  const exit = once(recorder, 'exit');
  const [greeting] = await Promise.race([once(recorder.stdout, 'data'), exit]);
  const url = /http:\S+/.exec(greeting)?.[0];
  if (!url) throw new Error('the example service did not start');

  console.log(`Loading an Express service for ${SECONDS} s, with these faults planted: ${FAULTS.join(', ')}`);
  const { requests, latency } = await autocannon({ url: `${url}/products/1`, connections: 8, duration: SECONDS });
  console.log(`${requests.total} requests: the median took ${latency.p50} ms, and the slowest ${latency.max} ms. Why?`);
  await fetch(`${url}/shutdown`, { method: 'POST' });
  [process.exitCode] = await exit;
  console.log(`\nSee it:     node dist/cli/main.js view ${TRACE}`);
  console.log(`Export it:  node dist/cli/main.js export ${TRACE} --format perfetto -o out/demo/demo.pftrace`);
}

main();
