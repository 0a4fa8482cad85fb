// The hooks on `process` that exist only while this thread has a tracer.
import type { Core } from './binding';

export interface Member {
  readonly timesTicks: boolean;
  /** The loop has nothing left to do. With `isFinal`, the thread is about to exit. */
  onLoopEnd(isFinal: boolean): void;
}

const members = new Set<Member>();
let removeExitHooks: (() => void) | undefined;
let removeTickHook: (() => void) | undefined;

function installExitHooks(core: Core): () => void {
  const onLoopEnd = (isFinal: boolean): void => {
    core.enterScript(isFinal);
    for (const member of [...members]) member.onLoopEnd(isFinal);
  };
  const onBeforeExit = (): void => onLoopEnd(false);
  // Libraries emit 'exit' themselves before they raise a signal, and the program may live on.
  const onExit = (): void => onLoopEnd((process as { _exiting?: boolean })._exiting === true);
  process.prependListener('beforeExit', onBeforeExit).prependListener('exit', onExit);
  return () => process.off('beforeExit', onBeforeExit).off('exit', onExit);
}

/** Nothing native sees a nextTick drain begin, so a marker tick is queued ahead of its first real one. */
function installTickHook(core: Core): () => void {
  const { nextTick } = process;
  let isOn = true;
  let isQueued = false;
  const marker = (): void => {
    isQueued = false;
    core.beginTickDrain();
  };
  const hook: typeof nextTick = (callback, ...args) => {
    if (isOn && !isQueued) {
      isQueued = true;
      nextTick(marker);
    }
    nextTick(callback, ...args);
  };
  process.nextTick = hook;
  return () => {
    isOn = false;
    if (process.nextTick === hook) process.nextTick = nextTick;
  };
}

export function join(member: Member, core: Core): void {
  members.add(member);
  removeExitHooks ??= installExitHooks(core);
  if (member.timesTicks) removeTickHook ??= installTickHook(core);
}

export function leave(member: Member): void {
  members.delete(member);
  if (![...members].some((other) => other.timesTicks)) {
    removeTickHook?.();
    removeTickHook = undefined;
  }
  if (members.size > 0) return;
  removeExitHooks?.();
  removeExitHooks = undefined;
}

function filesOnStack(): string[] {
  const { stackTraceLimit, prepareStackTrace } = Error;
  const holder: { stack?: NodeJS.CallSite[] } = {};
  // Reflect.set does nothing where the intrinsics are frozen.
  Reflect.set(Error, 'stackTraceLimit', 100);
  Reflect.set(Error, 'prepareStackTrace', (_error: Error, sites: NodeJS.CallSite[]) => sites);
  Error.captureStackTrace(holder);
  const sites = holder.stack;
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  Reflect.set(Error, 'prepareStackTrace', prepareStackTrace);
  return Array.isArray(sites) ? sites.map((site) => site.getFileName() ?? '') : [];
}

/** Whether the loop has yet to run, and whether the caller was reached from the top level of a module. */
export function whereAreWe(core: Core): { inScript: boolean; isLoading: boolean } {
  const files = filesOnStack();
  const isUnder = (pattern: RegExp): boolean => files.some((file) => pattern.test(file));
  // Timers run once before the first poll. Only perf_hooks, which is slow to load, knows for sure.
  const hasLoopStarted = (): boolean =>
    (require('node:perf_hooks') as typeof import('node:perf_hooks')).performance.nodeTiming.loopStart >= 0;
  const inScript = !core.hasPolled() && (isUnder(/^node:internal\/main\//) || !hasLoopStarted());
  return { inScript, isLoading: inScript || isUnder(/^node:internal\/(modules|main)\//) };
}
