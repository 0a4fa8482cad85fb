// How fast each export is, end to end through the command line, within a 128 MB heap.
//   npx tsx bench/exports.ts [EVENTS]
import { execFileSync } from 'node:child_process';
import { rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { TraceReader } from '../lib/analysis/trace-reader';
import { bigTrace } from './support/big-trace';
import { printTable, printTargets } from './support/figures';

const ROOT = join(__dirname, '..');
const OUTPUT = join(ROOT, `out/bench-export.${process.pid}`);
const HEAP_MB = 128;
const TARGET_PER_SECOND = 3e6;
const REPORT_USAGE = `data:text/javascript,process.on('exit', () => console.log(JSON.stringify(process.resourceUsage())))`;

interface Run {
  name: string;
  events: number;
  /** Events a second of CPU time, over all threads, and a second of wall time. */
  cpuRate: number;
  wallRate: number;
  peakMb: number;
  fileMb: number;
}

/** Throws if the export fails, as it does when it outgrows the heap. */
function measure(trace: string, format: string, ...flags: string[]): Run {
  const node = [`--max-old-space-size=${HEAP_MB}`, '--import', REPORT_USAGE, join(ROOT, 'dist/cli/main.js')];
  const events = new TraceReader(trace).eventCount;
  try {
    const startMs = performance.now();
    const printed = execFileSync(process.execPath, [...node, 'export', trace, '-f', format, '-o', OUTPUT, ...flags], {
      encoding: 'utf8',
      stdio: 'pipe',
    });
    const wallSeconds = (performance.now() - startMs) / 1000;
    const usage: NodeJS.ResourceUsage = JSON.parse(printed);
    return {
      name: [format, ...flags].join(' '),
      events,
      cpuRate: events / ((usage.userCPUTime + usage.systemCPUTime) / 1e6),
      wallRate: events / wallSeconds,
      peakMb: usage.maxRSS / 1000,
      fileMb: statSync(OUTPUT).size / 1e6,
    };
  } finally {
    rmSync(OUTPUT, { force: true });
  }
}

const millions = (count: number): string => (count / 1e6).toFixed(1);

const large = bigTrace(Number(process.argv[2] ?? 10_000_000));
const perfetto = [measure(large, 'perfetto'), measure(large, 'perfetto', '--no-thin')];
const runs = [
  ...perfetto,
  ...['chrome', 'speedscope', 'pprof', 'folded'].map((format) => measure(large, format)),
  ...['ndjson', 'perfetto'].map((format) => measure(bigTrace(1_000_000), format)),
];

printTable('Exports', [
  ['Format', 'Million events', 'Million a CPU second', 'Million a second', 'Peak memory, MB', 'Output, MB'],
  ...runs.map(({ name, events, cpuRate, wallRate, peakMb, fileMb }) => [
    name,
    ...[events, cpuRate, wallRate].map(millions),
    peakMb.toFixed(0),
    fileMb.toFixed(2),
  ]),
]);
printTargets('Exports: targets', [
  ...perfetto.map(
    ({ name, cpuRate }) =>
      [
        `\`export --format ${name}\``,
        `${millions(cpuRate)} million events a CPU second`,
        `${millions(TARGET_PER_SECOND)} million`,
        cpuRate >= TARGET_PER_SECOND,
      ] as const,
  ),
  ['Every export', `finished with --max-old-space-size=${HEAP_MB}`, `a ${HEAP_MB} MB heap`, true],
]);
