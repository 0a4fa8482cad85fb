// Tells the loading of a program from its work.

import type { Frame } from '../events';
import { MS, SECOND } from '../units';
import type { Diagnosis } from './diagnosis';
import { isRuntime } from './frames';
import type { Stack } from './observer';

/** How far a loop that was traced from its birth had come when a stretch began. */
export interface Youth {
  isFirstStretch: boolean;
  /** The time it had slept with the pool idle, and so not merely waiting for a module's file. */
  idleNs: number;
  /** All of its time asleep, and in stalls that were not loading. */
  otherNs: number;
  /** No timer had fired. */
  onlyPolled: boolean;
}

const HANG_NS = SECOND;

/** The rest of `bootstrap` holds getters of `process` and of globals, which any code calls. */
const isLoader = (frame: Frame): boolean => /^node:internal\/(modules\/|main\/|bootstrap\/realm)/.test(frame.file);

function beginsInLoader(stack: Stack): boolean {
  // From Node 24, import() loads beneath its caller.
  if (stack.some((frame) => frame.function === 'importModuleDynamicallyCallback' && isLoader(frame))) return true;
  const outermost = stack.findLastIndex((frame) => !isRuntime(frame));
  return stack.slice(outermost + 1).some(isLoader);
}

export function isStartup(
  youth: Youth,
  stall: Diagnosis & { phase: string; durationNs: number; ongoing: boolean },
  stacks: readonly Stack[],
  /** What ran as each native call returned. */
  aftermaths: readonly Stack[],
): boolean {
  if (stall.ongoing && stall.durationNs >= HANG_NS) return false;
  const share = (matches: (stack: Stack) => boolean, among = stacks): number =>
    among.filter(matches).length / Math.max(1, among.length);
  const hasSlept = youth.idleNs > MS || youth.otherNs > SECOND;
  const isYoung = youth.idleNs < 2 * SECOND && youth.otherNs < 5 * SECOND;
  if (isYoung && share(beginsInLoader, stacks.length > 0 ? stacks : aftermaths) >= 0.5) return true;
  if (!hasSlept && share((stack) => stack.some(isLoader)) >= 0.34) return true;
  if (stall.cause === 'promise-starvation' || stall.cause === 'nexttick-starvation') return false;
  if (youth.isFirstStretch) return stall.phase === 'script' || stall.phase === 'unknown';
  // An ES module is compiled and run from inside poll, and compiling leaves no stack until it returns to the loader.
  const mayBeCompiling =
    stacks.length === 0 && (aftermaths.length === 0 || aftermaths.some((stack) => stack.some(isLoader)));
  return !hasSlept && stall.phase === 'poll' && mayBeCompiling && stall.cause !== 'sync-io' && youth.onlyPolled;
}
