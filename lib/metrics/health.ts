// `loopscope/health`
import type { ServerResponse } from 'node:http';
import { checkAgainst } from '../capture/options';
import { MS } from '../units';
import { type Collection, Feed } from './feed';
import { Recent, SLICES } from './recent';

export interface HealthOptions {
  /** The busy share of the window, from 0 to 1. Default 0.95. */
  maxUtilization?: number;
  /** The longest delay in the window. Default 500. */
  maxDelayMs?: number;
  /** The longest wait for the thread pool, of a task that began in the window or is still queued. Default 1000. */
  maxPoolWaitMs?: number;
  /** How far back it looks, and so how soon it recovers. Default 5000. */
  windowMs?: number;
}

export interface HealthStatus {
  healthy: boolean;
  /** The figures that are over their limits. */
  over: Array<'utilization' | 'delay' | 'poolWait'>;
  utilization: number;
  delayNs: number;
  /** Absent where the pool cannot be traced. */
  poolWaitNs?: number;
}

export interface HealthCheck extends Collection {
  /** Answers with the status as JSON: 200, or 503 while a figure is over its limit. */
  (request: unknown, response: Pick<ServerResponse, 'writeHead' | 'end'>): void;
  /** Cheap enough to ask at every request. */
  status(): HealthStatus;
}

const LONGEST_CACHE_NS = 50 * MS;

/** Traces this thread's loop, and gives a request handler for `node:http`, Express and their like. */
export function healthCheck(options: HealthOptions = {}): HealthCheck {
  checkAgainst(options, {
    maxUtilization: [0, 1],
    maxDelayMs: [1, Infinity],
    maxPoolWaitMs: [1, Infinity],
    windowMs: [100, 3_600_000],
  });
  const { maxUtilization = 0.95, maxDelayMs = 500, maxPoolWaitMs = 1000, windowMs = 5000 } = options;
  const recent = new Recent(windowMs * MS);
  const feed = new Feed(recent, { pool: true });
  const cacheNs = Math.min(LONGEST_CACHE_NS, (windowMs * MS) / SLICES);
  let cached: HealthStatus;
  let cachedAtNs = -Infinity;

  const status = (): HealthStatus => {
    if (feed.nowNs() - cachedAtNs < cacheNs) return cached;
    feed.catchUp();
    cachedAtNs = feed.nowNs();
    const { utilization, delayNs, poolWaitNs: finishedWaitNs } = recent.at(cachedAtNs);
    const poolWaitNs = Math.max(finishedWaitNs, feed.oldestWaitNs);
    const isOver = {
      utilization: utilization > maxUtilization,
      delay: delayNs > maxDelayMs * MS,
      poolWait: poolWaitNs > maxPoolWaitMs * MS,
    };
    const over = (Object.keys(isOver) as HealthStatus['over']).filter((name) => isOver[name]);
    cached = { healthy: over.length === 0, over, utilization, delayNs, ...(feed.hasPool && { poolWaitNs }) };
    return cached;
  };

  const answer = (_request: unknown, response: Pick<ServerResponse, 'writeHead' | 'end'>): void => {
    const now = status();
    response.writeHead(now.healthy ? 200 : 503, { 'content-type': 'application/json', 'cache-control': 'no-store' });
    response.end(`${JSON.stringify(now)}\n`);
  };
  return Object.assign(answer, { status, stop: () => feed.stop() });
}
