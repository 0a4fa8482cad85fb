// Finds the spells in which the pool kept tasks waiting, and who held its threads meanwhile.
import { overlapNs } from '../analysis/context';
import type { TaskName } from '../analysis/observer';
import { Periods } from './periods';
import type { TaskSpan } from './task-window';
import type { TaskShare } from './types';

export type SpellCause = 'pool-saturation' | 'dns-limit';

/** Overlapping waits. A long spell is met a batch of tasks at a time, so part of it may have been reported. */
export interface Spell {
  cause: SpellCause;
  fromNs: number;
  toNs: number;
  /** Holders are sought from here on: in the part that is new, and in no less than the shortest wait that counts. */
  judgedFromNs: number;
  waiters: TaskSpan[];
  holders: TaskSpan[];
}

export interface SpellSearch {
  size: number;
  cores: number;
  thresholdNs: number;
  /** No task is known to have run before this, as when a range begins inside a spell. */
  firstStartNs: number;
  reported: Record<SpellCause, Periods>;
  /** The tasks that ran during those periods, and perhaps others. */
  ranDuring(periods: Periods): TaskSpan[];
}

/** libuv lets lookups have half of the threads, rounded up. */
export const dnsThreads = (size: number): number => (size + 1) >> 1;

export const isLookup = (task: TaskSpan): boolean => task.name.kind === 'dns';

export const heldNs = (task: TaskSpan, spell: Spell): number =>
  overlapNs(task.startNs, task.endNs, spell.judgedFromNs, spell.toNs);

function joinWaits(cause: SpellCause, waiters: readonly TaskSpan[]): Spell[] {
  const spells: Spell[] = [];
  for (const waiter of waiters.toSorted((left, right) => (left.submitNs < right.submitNs ? -1 : 1))) {
    const { submitNs, startNs } = waiter;
    const last = spells.at(-1);
    if (last && submitNs <= last.toNs) {
      last.toNs = Math.max(last.toNs, startNs);
      last.waiters.push(waiter);
    } else {
      spells.push({ cause, fromNs: submitNs, toNs: startNs, judgedFromNs: submitNs, waiters: [waiter], holders: [] });
    }
  }
  return spells;
}

function spellsOf(cause: SpellCause, waiters: readonly TaskSpan[], search: SpellSearch): Spell[] {
  if (waiters.length === 0) return [];
  const spells = joinWaits(cause, waiters);
  const judged = new Periods();
  for (const spell of spells) {
    const newFromNs = search.reported[cause].firstOutside(spell.fromNs);
    spell.judgedFromNs = Math.min(Math.max(newFromNs, search.firstStartNs), spell.toNs - search.thresholdNs);
    judged.add(spell.judgedFromNs, spell.toNs);
  }
  const running = search
    .ranDuring(judged)
    .filter((task) => task.endNs > task.startNs && (cause !== 'dns-limit' || isLookup(task)))
    .sort((left, right) => (left.startNs < right.startNs ? -1 : 1));
  let first = 0;
  for (const task of running) {
    while (first < spells.length && spells[first].toNs <= task.startNs) first++;
    for (let index = first; index < spells.length && spells[index].judgedFromNs < task.endNs; index++)
      spells[index].holders.push(task);
  }
  return spells;
}

/** The share of `threads` that the holders kept busy. */
export function occupancy(spell: Spell, threads: number): number {
  return (
    spell.holders.reduce((sum, task) => sum + heldNs(task, spell), 0) / (threads * (spell.toNs - spell.judgedFromNs))
  );
}

/** A task can also wait because the whole process was stopped. */
function isSaturation(spell: Spell, { size, cores, reported }: SpellSearch): boolean {
  const { length } = spell.holders;
  if (length > 0 && reported[spell.cause].meets(spell.fromNs, spell.toNs)) return true;
  // Threads are idle between tiny tasks, and those beyond the cores may not even get to take one.
  return occupancy(spell, size) >= 0.5 || length > 8 * size || (length > size && occupancy(spell, cores) >= 1);
}

export function findSpells(waiters: readonly TaskSpan[], search: SpellSearch): Spell[] {
  const { size } = search;
  const lookups = spellsOf('dns-limit', waiters.filter(isLookup), search);
  const limited = lookups.filter((spell) => occupancy(spell, dnsThreads(size)) >= 0.7);
  const explained = new Set(limited.flatMap((spell) => spell.waiters));
  const others = spellsOf(
    'pool-saturation',
    waiters.filter((waiter) => !explained.has(waiter)),
    search,
  );
  return [...limited, ...others.filter((spell) => isSaturation(spell, search))];
}

/** Largest first. */
export function sharesOf(
  tasks: readonly TaskSpan[],
  nsOf: (task: TaskSpan) => number,
  isCounted: (task: TaskSpan) => boolean = () => true,
): TaskShare[] {
  const shares = new Map<TaskName, TaskShare>();
  for (const task of tasks) {
    const share = shares.get(task.name) ?? { name: task.name.name, count: 0, totalNs: 0 };
    shares.set(task.name, share);
    if (isCounted(task)) share.count++;
    share.totalNs += nsOf(task);
  }
  return [...shares.values()].sort((left, right) => right.totalNs - left.totalNs);
}
