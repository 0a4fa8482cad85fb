// Finds the spells in which the pool kept tasks waiting, and who held its threads meanwhile.
import { overlapNs } from '../analysis/context';
import type { TaskName } from '../analysis/observer';
import type { TaskSpan } from './task-window';
import type { TaskShare } from './types';

export interface Spell {
  cause: 'pool-saturation' | 'dns-limit';
  fromNs: number;
  toNs: number;
  waiters: TaskSpan[];
  holders: TaskSpan[];
}

/** libuv lets lookups have half of the threads, rounded up. */
export const dnsThreads = (size: number): number => (size + 1) >> 1;

const isLookup = (task: TaskSpan): boolean => task.name.kind === 'dns';

export const heldNs = (task: TaskSpan, spell: Spell): number =>
  overlapNs(task.startNs, task.endNs, spell.fromNs, spell.toNs);

/** Joins overlapping waits into spells that begin no earlier than `sinceNs`. */
function spellsOf(
  cause: Spell['cause'],
  waiters: readonly TaskSpan[],
  running: readonly TaskSpan[],
  sinceNs: number,
): Spell[] {
  const spells: Spell[] = [];
  for (const waiter of waiters.toSorted((left, right) => left.submitNs - right.submitNs)) {
    const last = spells.at(-1);
    if (last && waiter.submitNs <= last.toNs) {
      last.toNs = Math.max(last.toNs, waiter.startNs);
      last.waiters.push(waiter);
    } else if (waiter.startNs > sinceNs) {
      spells.push({
        cause,
        fromNs: Math.max(waiter.submitNs, sinceNs),
        toNs: waiter.startNs,
        waiters: [waiter],
        holders: [],
      });
    }
  }
  let first = 0;
  for (const task of running) {
    while (first < spells.length && spells[first].toNs <= task.startNs) first++;
    for (let index = first; index < spells.length && spells[index].fromNs < task.endNs; index++)
      spells[index].holders.push(task);
  }
  return spells;
}

/** The share of `threads` that the holders kept busy. */
function occupancy(spell: Spell, threads: number): number {
  return spell.holders.reduce((sum, task) => sum + heldNs(task, spell), 0) / (threads * (spell.toNs - spell.fromNs));
}

export function findSpells(
  waiters: readonly TaskSpan[],
  tasks: readonly TaskSpan[],
  size: number,
  since: Record<Spell['cause'], number>,
): Spell[] {
  const running = tasks.toSorted((left, right) => left.startNs - right.startNs);
  const lookups = spellsOf('dns-limit', waiters.filter(isLookup), running.filter(isLookup), since['dns-limit']);
  const limited = lookups.filter((spell) => occupancy(spell, dnsThreads(size)) >= 0.7);
  const explained = new Set(limited.flatMap((spell) => spell.waiters));
  const wasReported = (waiter: TaskSpan): boolean =>
    isLookup(waiter) && since['dns-limit'] > (waiter.submitNs + waiter.startNs) / 2;
  const others = spellsOf(
    'pool-saturation',
    waiters.filter((waiter) => !explained.has(waiter) && !wasReported(waiter)),
    running,
    since['pool-saturation'],
  );
  // A task can also wait because the whole process was stopped. A flood of tiny tasks leaves threads
  // idle between them, but is saturation all the same.
  return [...limited, ...others.filter((spell) => occupancy(spell, size) >= 0.5 || spell.holders.length > 8 * size)];
}

/** Largest first. */
export function sharesOf(tasks: readonly TaskSpan[], nsOf: (task: TaskSpan) => number): TaskShare[] {
  const shares = new Map<TaskName, TaskShare>();
  for (const task of tasks) {
    const share = shares.get(task.name) ?? { name: task.name.name, count: 0, totalNs: 0 };
    shares.set(task.name, share);
    share.count++;
    share.totalNs += nsOf(task);
  }
  return [...shares.values()].sort((left, right) => right.totalNs - left.totalNs);
}
