// Runs one workload under several tools, taking turns, each in a process of its own on core 0.
import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type Figure, figureOf } from '../support/figures';
import type { Cost, FileFacts, Round } from './subject';
import type { ToolName } from './tools';
import type { WorkloadName } from './workloads';

export interface Overhead {
  baselineNs: Figure;
  /** Added for each unit of work. */
  threadNs: Figure;
  processNs: Figure;
  /** As a percentage of the throughput without the tool. */
  throughput: Figure;
  file?: FileFacts;
  /** What scraping takes besides, as a percentage of the time. */
  scrapePercent: number;
}

async function reply<Answer>(child: ChildProcess, command?: string): Promise<Answer> {
  if (command) child.send(command);
  const [answer] = await once(child, 'message', { signal: AbortSignal.timeout(60_000) });
  return answer;
}

function summarize(rounds: readonly Round[]): Omit<Overhead, 'scrapePercent'> {
  const added = (key: keyof Cost): Figure => figureOf(rounds.map(({ on, off }) => on[key] - off[key]));
  return {
    baselineNs: figureOf(rounds.map(({ off }) => off.processNs)),
    threadNs: added('threadNs'),
    processNs: added('processNs'),
    throughput: figureOf(rounds.map(({ on, off }) => (100 * off.wallNs) / on.wallNs)),
  };
}

/** `plan` gives the number of rounds for each tool. Those with fewer sit out evenly. */
export async function compare(
  workload: WorkloadName,
  plan: ReadonlyMap<ToolName, number>,
): Promise<Map<ToolName, Overhead>> {
  const subjects = [...plan].map(([tool, wanted]) => {
    const cwd = mkdtempSync(join(tmpdir(), 'loopscope-bench-'));
    const execArgv = ['-c', '0', process.execPath, '--require', require.resolve('tsx/cjs')];
    const child = fork(join(__dirname, 'subject.ts'), [workload, tool], { cwd, execPath: 'taskset', execArgv });
    return { tool, wanted, cwd, child, ready: reply(child), rounds: [] as Round[] };
  });
  try {
    await Promise.all(subjects.map(({ ready }) => ready));
    for (const { child } of subjects) await reply(child, 'round'); // Warms the compiler up.
    const turns = Math.max(...plan.values());
    for (let turn = 1; turn <= turns; turn++) {
      for (const { child, wanted, rounds } of subjects) {
        if (rounds.length < Math.floor((wanted * turn) / turns)) rounds.push(await reply(child, 'round'));
      }
    }
    const results = new Map<ToolName, Overhead>();
    for (const { tool, child, rounds } of subjects) {
      const file = tool === 'loopscope' ? await reply<FileFacts>(child, 'file') : undefined;
      const scrapePercent = tool.startsWith('loopscope/') ? await reply<number>(child, 'scrape') : 0;
      results.set(tool, { ...summarize(rounds), file, scrapePercent });
    }
    return results;
  } finally {
    for (const { child, cwd } of subjects) {
      if (child.connected) child.disconnect();
      rmSync(cwd, { recursive: true, force: true, maxRetries: 5 });
    }
  }
}
