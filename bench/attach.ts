// How soon `attach` delivers its first event, and whether a process is any slower once it has left.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { TraceTail } from '../lib/analysis/trace-tail';
import { type Figure, figureOf, printTargets, show, type Target } from './support/figures';

const CLI = join(__dirname, '../dist/cli/main.js');
const ATTACHES = 15;
const PAIRS = 16;
const ROUNDS = 8;
const FIRST_EVENT_MS = 500;

/** Answers each message with the CPU time of one step of that workload, in nanoseconds. */
const WORKLOADS = `
  const { access } = require('node:fs');
  const workloads = { iteration: [40000, setImmediate], task: [3000, (next) => access('/', next)] };
  process.on('message', (name) => {
    const [count, step] = workloads[name];
    const before = process.cpuUsage();
    let left = count;
    (function next() {
      if (left-- > 0) return step(next);
      const { user, system } = process.cpuUsage(before);
      process.send(((user + system) * 1000) / count);
    })();
  });`;

const folder = mkdtempSync(join(tmpdir(), 'loopscope-bench-'));
const children: ChildProcess[] = [];

/**
 * For processes that are compared: every thread on one core, and a young generation of one size.
 * V8 enlarges that of a new process once a few modules have been loaded, and then it misses the cache more.
 */
const EVENED_OUT = ['taskset', '-c', '0', process.execPath, '--min-semi-space-size=16', '--max-semi-space-size=16'];

async function startTarget(source: string, [command, ...args] = [process.execPath]): Promise<ChildProcess> {
  const child = spawn(command, [...args, '--inspect-port=0', '-e', `process.send('ready'); ${source}`], {
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
  });
  children.push(child);
  await once(child, 'message');
  return child;
}

/** Gives the time from starting the command until a phase or a stall can be read from its file. */
async function attachTo(target: ChildProcess, whileAttached?: () => Promise<unknown>): Promise<number> {
  const file = join(folder, 'bench.loopscope');
  rmSync(file, { force: true });
  let hasEvent = false;
  const onEvent = (): void => {
    hasEvent = true;
  };
  const tail = new TraceTail(
    file,
    { loop: () => ({ phase: onEvent, stall: onEvent }) },
    { originNs: process.hrtime.bigint() },
  );
  const startMs = performance.now();
  const command = spawn(process.execPath, [CLI, 'attach', String(target.pid), '-o', file], { stdio: 'ignore' });
  children.push(command);
  while (!hasEvent) {
    if (command.exitCode !== null) throw new Error('attach failed');
    await sleep(5);
    if (statSync(file, { throwIfNoEntry: false })) tail.catchUp();
  }
  const elapsedMs = performance.now() - startMs;
  await whileAttached?.();
  command.kill('SIGINT');
  await once(command, 'exit');
  return elapsedMs;
}

async function firstEvent(name: string, source: string): Promise<Target> {
  const times: number[] = [];
  for (let count = 0; count < ATTACHES; count++) {
    // A new process each time, so that every attach has to load the addon.
    const target = await startTarget(source);
    times.push(await attachTo(target));
    target.kill('SIGKILL');
  }
  const figure = figureOf(times);
  return [`First event, ${name}`, `${show(figure)} ms`, `${FIRST_EVENT_MS} ms`, figure.median <= FIRST_EVENT_MS];
}

async function costOf(target: ChildProcess, workload: string): Promise<number> {
  target.send(workload);
  return (await once(target, 'message'))[0];
}

/** Processes differ by more than rounds do, so each pair of them counts once. */
async function costAfterDetaching(): Promise<Target[]> {
  const added: Record<string, number[]> = { iteration: [], task: [] };
  for (let pair = 0; pair < PAIRS; pair++) {
    const [visited, untouched] = [await startTarget(WORKLOADS, EVENED_OUT), await startTarget(WORKLOADS, EVENED_OUT)];
    const runAll = async (target: ChildProcess): Promise<void> => {
      for (const workload of Object.keys(added)) await costOf(target, workload);
    };
    await Promise.all([runAll(visited), runAll(untouched)]);
    await attachTo(visited, () => Promise.all([runAll(visited), runAll(untouched)]));
    for (const [workload, percents] of Object.entries(added)) {
      const ratios: number[] = [];
      for (let round = 0; round < ROUNDS; round++) {
        const costs = new Map<ChildProcess, number>();
        for (const target of round % 2 ? [visited, untouched] : [untouched, visited])
          costs.set(target, await costOf(target, workload));
        ratios.push(Number(costs.get(visited)) / Number(costs.get(untouched)));
      }
      percents.push((figureOf(ratios).median - 1) * 100);
    }
    for (const target of [visited, untouched]) target.kill('SIGKILL');
  }
  const isNoise = ({ median, spread }: Figure): boolean => median <= spread;
  return Object.entries(added).map(([workload, percents]) => [
    `CPU added to each ${workload} after detaching`,
    `${show(figureOf(percents), 1)}%`,
    'within the noise',
    isNoise(figureOf(percents)),
  ]);
}

async function main(): Promise<void> {
  try {
    printTargets('Attach', [
      await firstEvent('a loop that ticks every 10 ms', 'setInterval(() => {}, 10);'),
      await firstEvent('an endless promise loop', '(function again() { Promise.resolve().then(again); })();'),
      ...(await costAfterDetaching()),
    ]);
  } finally {
    for (const child of children) child.kill('SIGKILL');
    rmSync(folder, { recursive: true, force: true });
  }
}

main();
