// The measured process: one workload, with one tool switched off and on in each round.
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { TOOLS, type ToolName, TRACE_FILE, WINDOW_MS } from './tools';
import { type Meter, WORKLOADS, type WorkloadName } from './workloads';

/** Each for one unit of work. */
export interface Cost {
  threadNs: number;
  processNs: number;
  wallNs: number;
}

export interface Round {
  off: Cost;
  on: Cost;
}

export interface FileFacts {
  bytes: number;
  iterations: number;
  tasks: number;
  lostEvents: number;
}

const { threadCpuNs }: { threadCpuNs(): number } = require(join(__dirname, '../../out/addons/test_addon.node'));
const [workload, tool] = process.argv.slice(2) as [WorkloadName, ToolName];
const SCRAPE_MS = 5000;
const meter: Meter = { isRunning: false, units: 0 };

function readClocks(): Cost & { units: number } {
  const { user, system } = process.cpuUsage();
  return {
    threadNs: threadCpuNs(),
    processNs: (user + system) * 1000,
    wallNs: performance.now() * 1e6,
    units: meter.units,
  };
}

async function measure(settleMs: number): Promise<Cost> {
  await sleep(settleMs);
  const before = readClocks();
  await sleep(WINDOW_MS);
  const after = readClocks();
  const perUnit = (key: keyof Cost): number => (after[key] - before[key]) / (after.units - before.units);
  return { threadNs: perUnit('threadNs'), processNs: perUnit('processNs'), wallNs: perUnit('wallNs') };
}

/** Starting a tool is not its running cost, so its buffers are given time to be touched first. */
async function measureWithTool(): Promise<Cost> {
  const stop = await TOOLS[tool]();
  const cost = await measure(150);
  await stop();
  return cost;
}

async function round(go: () => void, isToolFirst: boolean): Promise<Round> {
  meter.isRunning = true;
  go();
  const first = await (isToolFirst ? measureWithTool() : measure(30));
  const second = await (isToolFirst ? measure(30) : measureWithTool());
  meter.isRunning = false;
  await sleep(10);
  return isToolFirst ? { on: first, off: second } : { off: first, on: second };
}

/** The time that a scrape takes, as a percentage of the time since the one before. */
async function scrapePercent(go: () => void): Promise<number> {
  meter.isRunning = true;
  go();
  const stop = await TOOLS[tool]();
  const percents: number[] = [];
  while (stop.scrape && percents.length < 3) {
    await sleep(SCRAPE_MS);
    const startMs = performance.now();
    await stop.scrape();
    percents.push(((performance.now() - startMs) / SCRAPE_MS) * 100);
  }
  await stop();
  meter.isRunning = false;
  return Math.max(0, ...percents);
}

function fileFacts(): FileFacts {
  const { loops, pools, lostEvents } = (require('loopscope') as typeof import('../../lib'))
    .openTrace(TRACE_FILE)
    .report();
  const tasks = Object.values(pools[0].tasks).reduce((sum, { count }) => sum + count, 0);
  return { bytes: statSync(TRACE_FILE).size, iterations: loops[0].iterations, tasks, lostEvents };
}

WORKLOADS[workload].prepare(meter).then((go) => {
  let rounds = 0;
  const answers = { round: () => round(go, rounds++ % 2 === 0), scrape: () => scrapePercent(go), file: fileFacts };
  process.on('message', async (command: keyof typeof answers) => process.send?.(await answers[command]()));
  process.on('disconnect', () => process.exit());
  process.send?.('ready');
});
