import type { Phase } from '../events';
import { Flag } from '../format/records';
import { loadAddons, type NativePool, type NativeSubscription } from './binding';

export interface Capability {
  available: boolean;
  /** False if it is available but approximate or incomplete. */
  exact: boolean;
  /** Present whenever it is missing or inexact. */
  reason?: string;
}

export interface Capabilities {
  backend: 'exact' | 'portable';
  clock: 'cycle-counter' | 'monotonic';
  /** `reported` lists the phases that can appear in events. */
  phases: Capability & { reported: Phase[] };
  /** The split of poll into waiting and working. */
  wait: Capability;
  pool: Capability;
  /** The split of a stall into CPU, blocked and descheduled time. */
  cpuTime: Capability;
  /** Causes, culprits, GC pauses, drains and the profiler. */
  stacks: Capability;
}

const EXACT: Capability = { available: true, exact: true };
const inexact = (reason: string): Capability => ({ available: true, exact: false, reason });
const missing = (reason: string): Capability => ({ available: false, exact: false, reason });

function mayUseIoUring(): boolean {
  const setting = process.env.UV_USE_IO_URING;
  return process.platform === 'linux' && setting !== undefined && Number.parseInt(setting, 10) > 0;
}

function poolCapability(pool: NativePool | undefined, isPortable: boolean): Capability {
  if (!pool)
    return missing(
      isPortable ? 'the portable back end cannot see the pool' : "libuv's imports cannot be redirected in this process",
    );
  if (!pool.countsEarlierTasks)
    return inexact('libuv has no symbol table here, so tasks that were running before tracing began are not counted');
  return mayUseIoUring()
    ? inexact('UV_USE_IO_URING is set, and file operations that go to io_uring are not pool tasks')
    : { ...EXACT };
}

export function capabilitiesOf(native: NativeSubscription, pool: NativePool | undefined): Capabilities {
  const isPortable = (native.flags & Flag.portable) !== 0;
  const { v8 } = loadAddons();
  const merged = "libuv's public API shows no more: pending, idle, prepare and close are counted in their neighbours";
  return {
    backend: isPortable ? 'portable' : 'exact',
    clock: native.cycleCounter ? 'cycle-counter' : 'monotonic',
    phases: isPortable
      ? { ...inexact(merged), reported: ['script', 'timers', 'poll', 'check'] }
      : { ...EXACT, reported: ['script', 'timers', 'pending', 'idle', 'prepare', 'poll', 'check', 'close'] },
    wait: isPortable ? inexact("it is libuv's own count, which misses a wait that a signal interrupts") : { ...EXACT },
    pool: poolCapability(pool, isPortable),
    cpuTime: process.platform === 'linux' ? { ...EXACT } : missing("a thread's CPU time is read on Linux only"),
    stacks:
      native.flags & Flag.probes
        ? { ...EXACT }
        : missing(typeof v8 === 'string' ? v8 : 'the V8 addon does not know this version of V8'),
  };
}
