// What the metrics and the health check cost a hello-world HTTP server, and whether their memory grows.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { compare } from './overhead/compare';
import type { ToolName } from './overhead/tools';
import { printTargets, show, type Target } from './support/figures';

const ROUNDS = 180;
const EXPORTERS: readonly ToolName[] = ['loopscope/prometheus', 'loopscope/otel', 'loopscope/health'];

/** Prints how many bytes more it holds after 2 million iterations and their tasks, with nobody scraping. */
const MEMORY_PROGRAM = `
  require('loopscope/prometheus').collectMetrics();
  require('loopscope/health').healthCheck();
  const turn = (count) => new Promise((done) => (function next() {
    if (count % 20 === 0) require('node:fs').access('.', () => {});
    count-- ? setImmediate(next) : setTimeout(done, 200);
  })());
  const held = async () => { gc(); await turn(0); gc(); const { heapUsed, external } = process.memoryUsage(); return heapUsed + external; };
  turn(5e5).then(held).then(async (before) => { await turn(2e6); console.log(await held() - before); });`;

async function main(): Promise<void> {
  const results = await compare('HTTP keep-alive', new Map(EXPORTERS.map((tool) => [tool, ROUNDS])));
  const costs = [...results].map(([tool, { throughput, scrapePercent }]): Target => {
    const left = { ...throughput, median: throughput.median - scrapePercent };
    const scrapes = scrapePercent > 0 ? `, after ${scrapePercent.toFixed(2)}% for scrapes` : '';
    return [`Throughput with ${tool}`, `${show(left, 1)}%${scrapes}`, 'at least 99%', left.median >= 99];
  });
  const options = { cwd: join(__dirname, '..'), encoding: 'utf8' } as const;
  const grownKb = Number(execFileSync(process.execPath, ['--expose-gc', '-e', MEMORY_PROGRAM], options)) / 1000;
  printTargets('Metrics', [
    ...costs,
    ['Memory gained in 2 million iterations', `${Math.round(grownKb)} kB`, 'constant (under 500 kB)', grownKb < 500],
  ]);
}

main();
