// What tracing costs apart from each event: starting, memory, an idle process, and live delivery.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type Figure, figureOf, printTargets, show, type Target } from './support/figures';

const ROOT = JSON.stringify(join(__dirname, '..'));
const TEST_ADDON = JSON.stringify(join(__dirname, '../out/addons/test_addon.node'));
const cwd = mkdtempSync(join(tmpdir(), 'loopscope-bench-'));

/** Runs a program in a new process, and gives what it passed to `done`. */
function run<Result = number>(source: string): Result {
  const program = `const done = (value) => { require('node:fs').writeSync(1, JSON.stringify(value)); process.exit(); }; ${source}`;
  writeFileSync(join(cwd, 'main.cjs'), program);
  return JSON.parse(execFileSync(process.execPath, ['main.cjs'], { cwd, encoding: 'utf8' }));
}

const repeat = (count: number, measure: () => number): Figure => figureOf(Array.from({ length: count }, measure));
const start = (options: object): string => `const tracer = require(${ROOT}).trace(${JSON.stringify(options)});`;
const TO_FILE = { file: 'bench.loopscope' };

function starting(): Target {
  const ms = repeat(61, () =>
    run(
      `const startNs = process.hrtime.bigint(); ${start(TO_FILE)} done(Number(process.hrtime.bigint() - startNs) / 1e6);`,
    ),
  );
  return ['`require` plus `trace()`', `${show(ms, 1)} ms`, '10 ms', ms.median <= 10];
}

/** Busy with iterations and tasks. A small young generation keeps V8's own growth out of the figure. */
function memory(): Target {
  const sample = (prelude: string): number[] =>
    run(`require('node:v8').setFlagsFromString('--semi-space-growth-factor=1'); ${prelude} const fs = require('node:fs'), seen = [];
      (function again() { setImmediate(again); })();
      for (let lane = 0; lane < 4; lane++) (function again() { fs.access('.', again); })();
      const anonymous = () => Number(/RssAnon:\\s*(\\d+)/.exec(fs.readFileSync('/proc/self/status', 'utf8'))[1]) / 1000;
      setInterval(() => seen.push(anonymous()) === 4 && done(seen), 2500);`);
  const [plain, traced] = [sample(''), sample(start(TO_FILE))];
  const added = traced.map((megabytes, index) => megabytes - plain[index]);
  return [
    'Added memory after 2.5, 5, 7.5 and 10 s',
    `${added.map((each) => each.toFixed(1)).join(', ')} MB`,
    '8 MB, flat',
    Math.max(...added) <= 8,
  ];
}

function idle(what: string, program: string): Target[] {
  const sample = (prelude: string): { iterations: number; percent: number } =>
    run(`${prelude} const { iterations } = require(${TEST_ADDON}); ${program}
      setTimeout(() => { const cpu = process.cpuUsage(), before = iterations(); setTimeout(() => {
        const { user, system } = process.cpuUsage(cpu); done({ iterations: iterations() - before, percent: (user + system) / 40000 });
      }, 4000); }, 550);`);
  const plain = sample('');
  return [TO_FILE, { ...TO_FILE, profile: true }].map((options) => {
    const { iterations, percent } = sample(start(options));
    const [extra, added] = [iterations - plain.iterations, percent - plain.percent];
    return [
      `${what}${'profile' in options ? ', profiler on' : ''}`,
      `${extra} extra iterations, ${added.toFixed(2)}% more CPU`,
      '0, under 1%',
      extra <= 0 && added < 1,
    ];
  });
}

/**
 * A native idle handle turns the loop faster than JavaScript can. Delivery happens in poll, so the
 * time that it takes is the time in polls far longer than the usual.
 */
function live(what: string, consume: string): Target {
  const samples = Array.from({ length: 3 }, () =>
    run<{ ns: number; perSecond: number; lost: number }>(`${start(TO_FILE)} require(${TEST_ADDON}).spinLoop();
      let events = 0, lost = 0, deliveryNs = 0, first, last;
      const take = (event) => {
        if (event.type === 'lost') lost += event.count;
        if (event.type !== 'phase' || event.startNs < 5e8) return;
        events++; first ??= event.iteration; last = event.iteration;
        if (event.phase === 'poll' && event.durationNs > 1e5) deliveryNs += event.durationNs;
        if (event.startNs > 35e8) done({ ns: deliveryNs / events, perSecond: (last - first) / 3, lost });
      };
      ${consume}`),
  );
  const ns = figureOf(samples.map((sample) => sample.ns));
  const millions = figureOf(samples.map((sample) => sample.perSecond)).median / 1e6;
  const lost = samples.reduce((sum, sample) => sum + sample.lost, 0);
  return [
    what,
    `${show(ns)} ns an event; ${lost} lost at ${millions.toFixed(2)} million iterations a second`,
    '100 ns; 0 at 1 million',
    ns.median <= 100 && lost === 0 && millions >= 1,
  ];
}

try {
  printTargets('Starting, idling and listening', [
    starting(),
    memory(),
    ...idle('An idle server', "require('node:net').createServer().listen(0, '127.0.0.1');"),
    ...idle('An app that ticks every 100 ms', 'setInterval(() => {}, 100);'),
    live('A live listener', "tracer.on('phase', take).on('lost', take);"),
    live('`for await`', '(async () => { for await (const event of tracer) take(event); })();'),
  ]);
} finally {
  rmSync(cwd, { recursive: true });
}
