import type { LoopData, PageData, PoolData } from '../data';
import { PhaseRows, Series } from './columns';
import { Selection } from './selection';

export interface Loop extends LoopData {
  rows: PhaseRows;
  delays: Series;
}

export interface Pool extends PoolData {
  depth: Series;
}

export interface Model extends PageData {
  loops: Loop[];
  pools: Pool[];
  selection: Selection;
}

/** The loop of this thread or, with no thread, the first of this process. -1 if the page does not have it. */
export function findLoop(
  loops: readonly LoopData[],
  { pid, threadId, startNs }: { pid: number; threadId?: number; startNs: number },
): number {
  const isThread = ({ summary }: LoopData): boolean =>
    summary.pid === pid && (threadId === undefined || summary.threadId === threadId);
  // Containers reuse pids.
  const alive = loops.findIndex((loop) => isThread(loop) && startNs <= loop.summary.startNs + loop.summary.durationNs);
  return alive >= 0 ? alive : loops.findIndex(isThread);
}

/** It opens on the loop of the worst finding, or else on the busiest. */
function firstLoop({ findings, loops }: PageData): number {
  const busyNs = loops.map(({ summary }) => summary.durationNs - summary.waitNs);
  return Math.max(0, findings[0] ? findLoop(loops, findings[0].worst) : busyNs.indexOf(Math.max(...busyNs)));
}

export async function loadModel(base64: string): Promise<Model> {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const data: PageData = await new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream('gzip')),
  ).json();
  return {
    ...data,
    loops: data.loops.map((loop) => ({ ...loop, rows: new PhaseRows(loop.phases), delays: new Series(loop.delay) })),
    pools: data.pools.map((pool) => ({ ...pool, depth: new Series(pool.queued) })),
    selection: new Selection(data.range, firstLoop(data)),
  };
}
