// How fast traces are read, through the command line and through the library, in a 128 MB heap.
import { execFileSync } from 'node:child_process';
import { appendFileSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { TraceReader } from '../lib/analysis/trace-reader';
import { chunksIn, HEADER_BYTES } from '../lib/format/chunk';
import { bigTrace } from './support/big-trace';
import { figureOf, printTable, printTargets } from './support/figures';

const ROOT = join(__dirname, '..');
const CLI = join(ROOT, 'dist/cli/main.js');

/** A longer trace: one recording over and over, each copy a new process that begins as the last ends. */
function repeated(source: string, copies: number): string {
  const path = `${source}.x${copies}`;
  const bytes = readFileSync(source);
  const lengthNs = BigInt(new TraceReader(source).range.toNs);
  rmSync(path, { force: true });
  for (let copy = 0; copy < copies; copy++) {
    appendFileSync(path, bytes);
    for (const { payload } of chunksIn(bytes)) {
      const at = payload.byteOffset - bytes.byteOffset - HEADER_BYTES;
      bytes.writeUInt16LE(bytes.readUInt16LE(at + 16) ^ copy ^ (copy + 1), at + 16);
      for (const field of [40, 48, 56])
        bytes.writeBigUInt64LE(bytes.readBigUInt64LE(at + field) + lengthNs, at + field);
      bytes.writeUInt32LE(crc32(bytes.subarray(at, at + HEADER_BYTES - 4)), at + HEADER_BYTES - 4);
    }
  }
  return path;
}

/** The median of three whole runs, Node's own start included. */
function seconds(...args: string[]): number {
  const times = [1, 2, 3].map(() => {
    const startMs = performance.now();
    execFileSync(process.execPath, ['--max-old-space-size=128', ...args], { stdio: 'ignore' });
    return (performance.now() - startMs) / 1000;
  });
  return figureOf(times).median;
}

const [small, large] = [bigTrace(100_000), bigTrace(10_000_000)];
const huge = repeated(large, 10);
const gigabyte = repeated(large, Math.ceil(1e9 / statSync(large).size));
try {
  const iterate = `(async () => { for await (const event of require(${JSON.stringify(ROOT)}).openTrace(process.argv[1])); })()`;
  const runs = (
    [
      ['`report`', small, [CLI, 'report', small]],
      ['`report`', large, [CLI, 'report', large]],
      ['`report`', huge, [CLI, 'report', huge]],
      ['`check`', large, [CLI, 'check', large, '--max-stall', '1h']],
      ['`diff`, each side', large, [CLI, 'diff', large, large]],
      ['`for await` over `openTrace`', large, ['-e', iterate, large]],
    ] as const
  ).map(([what, file, args]) => ({ what, events: new TraceReader(file).eventCount, time: seconds(...args) }));
  const rateOf = ({ events, time }: (typeof runs)[number]): number => events / time / 1e6;
  printTable('Reading', [
    ['What', 'Million events', 'Seconds', 'Million a second'],
    ...runs.map((run) => [run.what, (run.events / 1e6).toFixed(1), run.time.toFixed(2), rateOf(run).toFixed(1)]),
  ]);

  const middle = Math.round(new TraceReader(gigabyte).range.toNs / 2e9);
  const rangeTime = seconds(CLI, 'report', gigabyte, '--from', `${middle}s`, '--to', `${middle + 1}s`);
  const [, ten, hundred] = runs;
  const growth = hundred.time / ten.time;
  printTargets('Reading: targets', [
    [
      '`report`, in a 128 MB heap',
      `${rateOf(hundred).toFixed(1)} million events a second`,
      '20 million',
      rateOf(hundred) >= 20,
    ],
    ['`report`, from 10 to 100 million events', `${growth.toFixed(1)} times as long`, 'linear', growth <= 11],
    ['A one-second range of a 1 GB trace', `${rangeTime.toFixed(2)} s`, 'under 1 s', rangeTime < 1],
  ]);
} finally {
  for (const file of [huge, gigabyte]) rmSync(file);
}
