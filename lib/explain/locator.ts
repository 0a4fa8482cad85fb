// Tells, from inside the script's process, where in the loop the running code is.
import { sep } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promiseHooks } from 'node:v8';
import { createPipeline } from '../analysis/pipeline';
import { loadAddons } from '../capture/binding';
import type { Session } from '../capture/session';
import { PHASES, type Phase } from '../events';
import { chunksIn } from '../format/chunk';
import { PhaseId } from '../format/records';
import type { Place, Queue } from './marks';

export interface Sighting {
  place: Place;
  /** The top level of an ES module, which is synchronous code although a promise job runs it. */
  isModuleTop: boolean;
  /** The native function that the script called, such as `then`; undefined if Node's own code is the caller. */
  call: string | undefined;
}

const TASK_QUEUES = 'node:internal/process/task_queues';
// Taken now, since the script may install fake timers.
const clock = process.hrtime.bigint;

function callSites(): NodeJS.CallSite[] {
  const saved = { stackTraceLimit: Error.stackTraceLimit, prepareStackTrace: Error.prepareStackTrace };
  const ours = { stackTraceLimit: Infinity, prepareStackTrace: (_error: Error, sites: unknown) => sites };
  const apply = (settings: object): void => {
    for (const [name, value] of Object.entries(settings)) Reflect.set(Error, name, value);
  };
  apply(ours);
  const sites: unknown = new Error().stack;
  apply(saved);
  // The frames of those who await are not running.
  return Array.isArray(sites) ? sites.filter((site) => !site.isAsync()) : [];
}

/** Without the V8 addon: promise hooks see promise jobs, and two jobs of ours enclose each of `queueMicrotask`. */
function watchMicrotasks(): () => boolean {
  let isInJob = false;
  const [before, after] = [true, false].map((value) => () => {
    isInJob = value;
  });
  promiseHooks.createHook({ before, after });
  const enqueue = queueMicrotask;
  globalThis.queueMicrotask = (callback) => {
    for (const job of typeof callback === 'function' ? [before, callback, after] : [callback]) enqueue(job);
  };
  return () => isInJob;
}

export class Locator {
  private readonly scriptNames: readonly string[];
  private readonly inMicrotasks: () => boolean;
  private finishedPolls = 0;

  constructor(
    private readonly session: Session,
    script: string,
  ) {
    const { v8 } = loadAddons();
    this.scriptNames = [script, pathToFileURL(script).href];
    this.inMicrotasks = typeof v8 === 'string' ? watchMicrotasks() : v8.inMicrotasks;
    const decoder = createPipeline({
      loop: (info) => ({
        phase: (phase) => {
          if (phase === PhaseId.poll) this.finishedPolls = info.iteration;
        },
      }),
    });
    // Not `feed`, which would diagnose a stall under way afresh at every line.
    const receive = (chunks: Buffer): void => {
      for (const chunk of chunksIn(chunks)) decoder.push(chunk, session.native.originNs);
    };
    session.add({ isEager: false, receive });
  }

  nowNs(): number {
    return Number(clock() - this.session.native.originNs);
  }

  /** The iteration and the phase that the trace will give for this moment. */
  turn(): { iteration: number; phase: Phase } {
    this.session.flush();
    const code = this.session.core.phase();
    const isPollToCome = code >= PhaseId.pending && code <= PhaseId.poll;
    return {
      iteration: this.finishedPolls + (isPollToCome ? 1 : 0),
      phase: PHASES[code === PhaseId.pendingAfterPoll ? PhaseId.pending : code],
    };
  }

  look(): Sighting {
    const sites = callSites().filter((site) => !site.getFileName()?.startsWith(__dirname + sep));
    const isUnder = (file: string, name: string): boolean =>
      sites.some((site) => site.getFileName() === file && site.getFunctionName() === name);
    const isModuleTop = isUnder('node:internal/modules/esm/module_job', 'run');
    let queue: Queue = 'sync';
    if (this.inMicrotasks()) queue = isModuleTop ? 'sync' : 'promise';
    else if (isUnder(TASK_QUEUES, 'processTicksAndRejections')) queue = 'nextTick';
    // Listeners for unhandled rejections are called once both queues are empty.
    if (isUnder('node:internal/process/promises', 'processPromiseRejections')) queue = 'sync';

    const line = sites.find((site) => this.scriptNames.includes(site.getFileName() ?? ''))?.getLineNumber() ?? 0;
    const inner = sites.filter((site) => site.getFileName() !== 'node:internal/promise_hooks');
    const callerAt = inner.findIndex((site) => site.getFileName());
    const isNodes = callerAt < 0 || inner[callerAt].getFileName()?.startsWith('node:');
    const call = isNodes ? undefined : (inner[callerAt - 1]?.getFunctionName() ?? 'await');
    return { place: { atNs: this.nowNs(), queue, line }, isModuleTop, call };
  }
}
