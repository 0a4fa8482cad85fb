// One visit to a process: open its inspector, run one errand, and close it again.
import { spawn } from 'node:child_process';
import { LoopscopeError } from '../errors';
import { type Errand, evaluate, type Inspector, isStillHeld, listenersOf, NO_ERRAND, probe } from './inspector-client';
import {
  allListeners,
  clusterWorkersOf,
  descriptorsOf,
  hasUnreadWakeUp,
  type Identity,
  isAlive,
  loopsOf,
} from './procfs';
import {
  catchesSignal,
  describeNativeCall,
  EndedError,
  type InspectorFlags,
  inspectorFlagsOf,
  isLoopback,
  sendSignal,
  USE_THE_PRELOAD,
} from './target';
import { inTurn, waitFor } from './waiting';

export interface Patience {
  timeoutMs: number;
  /** Gives up early. */
  signal?: AbortSignal;
  /** Called once, if the process seems to be inside a native call. */
  onBlocked?: (description: string) => void;
}

/** The process ran no JavaScript for as long as it was waited for. */
export class BlockedError extends LoopscopeError {
  constructor(
    pid: number,
    readonly description: string,
  ) {
    super(`pid ${pid} is ${description}, and cannot be entered until that returns; --timeout waits longer`);
  }
}

/** How long a process that is back in its loop is given to open its inspector. */
const OPENING_MS = 2000;
/** Long enough for a busy loop to poll again. */
const SETTLING_MS = 300;
const ATTEMPTS = 3;

export const turnOf = (pid: number, { port }: InspectorFlags): string => (port ? `port ${port}` : `pid ${pid}`);

/** Looks for the inspector. No server on the program's main thread gets a request. */
export class InspectorSearch {
  private readonly triesLeft = new Map<string, number>();

  constructor(private readonly pid: number) {}

  /** A listener that is new to this search gets `tries` requests in all, one a call. */
  async find(tries = ATTEMPTS): Promise<Inspector | undefined> {
    // The inspector has a loop of its own, and the kernel's table of sockets is slow to read.
    if (loopsOf(descriptorsOf(this.pid)).later.length === 0) return undefined;
    for (const listener of listenersOf(this.pid)) {
      const left = this.triesLeft.get(listener.socket) ?? tries;
      if (!listener.isOffMainThread || left === 0) continue;
      const inspector = await probe(listener);
      if (inspector) return inspector;
      this.triesLeft.set(listener.socket, left - 1);
    }
    return undefined;
  }
}

/** A function that says whether a signal sent now can no longer open the inspector. */
export function watchSignal(pid: number): () => boolean {
  const sentMs = performance.now();
  let quietLooks = 0;
  return () => {
    if (performance.now() - sentMs > OPENING_MS / 2 && !hasUnreadWakeUp(pid)) quietLooks++;
    return quietLooks >= 5 && performance.now() - sentMs > OPENING_MS;
  };
}

/** Closes the inspector that a signal may open. It gives up, with false, after `limitMs`. */
export function closeWhenOpen(target: Identity, limitMs: number): Promise<boolean> {
  const { pid } = target;
  const search = new InspectorSearch(pid);
  const isSpent = watchSignal(pid);
  const isDone = async (): Promise<boolean> => {
    if (!isAlive(target)) return true;
    const inspector = await search.find();
    if (!inspector) return isSpent();
    // A later attach may be about to use it.
    await inTurn(turnOf(pid, inspectorFlagsOf(pid)), limitMs, undefined, async () => undefined);
    await evaluate(inspector, NO_ERRAND, { thenClose: true, signal: AbortSignal.timeout(limitMs) }).catch(
      () => undefined,
    );
    return !isStillHeld(inspector.listener);
  };
  return waitFor(isDone, limitMs);
}

/** A signal cannot be taken back. If this command dies or gives up first, the closer sees it through. */
function startCloser(targets: readonly Identity[]): { dismiss(): void; leaveInCharge(): void } {
  const closer = spawn(process.execPath, [require.resolve('./closer'), JSON.stringify(targets)], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
    cwd: '/',
    env: { ...process.env, NODE_OPTIONS: '' },
  });
  closer.on('error', () => undefined).unref();
  return { dismiss: () => closer.kill('SIGKILL'), leaveInCharge: () => closer.stdin?.destroy() };
}

/** When this command last closed an inspector. That process may take its port again for a moment. */
let lastClosedMs = -Infinity;

class Visit {
  private readonly pid: number;
  private readonly search: InspectorSearch;
  private readonly deadline: AbortController = new AbortController();
  /** The closer, for as long as a signal of ours may leave the inspector open. */
  private closer: ReturnType<typeof startCloser> | undefined;

  constructor(
    private readonly target: Identity,
    private readonly flags: InspectorFlags,
    private readonly patience: Patience,
    private readonly beforeSignal: () => Promise<void>,
  ) {
    this.pid = target.pid;
    this.search = new InspectorSearch(target.pid);
  }

  async run(errand: Errand): Promise<unknown> {
    const { pid, deadline } = this;
    const { timeoutMs, signal, onBlocked } = this.patience;
    const giveUp = (): void => deadline.abort();
    const notice = (): unknown => hasUnreadWakeUp(pid) && onBlocked?.(describeNativeCall(pid));
    const timers = [setTimeout(giveUp, timeoutMs), setTimeout(notice, OPENING_MS)];
    signal?.addEventListener('abort', giveUp);
    try {
      for (let attempt = 1; ; attempt++) {
        signal?.throwIfAborted();
        const inspector = await this.open();
        const outcome = inspector && (await this.use(inspector, errand));
        if (outcome) return outcome.value;
        signal?.throwIfAborted();
        if (!isAlive(this.target)) throw new EndedError(pid);
        if (deadline.signal.aborted && hasUnreadWakeUp(pid)) throw new BlockedError(pid, describeNativeCall(pid));
        if (deadline.signal.aborted || attempt === ATTEMPTS)
          throw new LoopscopeError(`pid ${pid} did not answer through its inspector; ${USE_THE_PRELOAD}`);
      }
    } finally {
      timers.forEach(clearTimeout);
      signal?.removeEventListener('abort', giveUp);
      this.closer?.leaveInCharge();
    }
  }

  /** Undefined if there is no time left, or another try may succeed. */
  private async open(): Promise<Inspector | undefined> {
    const { pid, flags, search, target } = this;
    const { signal } = this.deadline;
    let inspector = await search.find(1);
    if (inspector) return inspector;

    await waitFor(() => catchesSignal(pid) || flags.isSignalDisabled || !isAlive(target), OPENING_MS / 2, signal);
    if (signal.aborted) return undefined;
    this.closer ??= startCloser([target]);
    await this.beforeSignal();
    try {
      sendSignal(target, flags);
    } catch (error) {
      this.dismissCloser();
      throw error;
    }
    const mayCollide = performance.now() - lastClosedMs < OPENING_MS / 2;
    const isSpent = watchSignal(pid);
    const isPortTaken = (): boolean => allListeners().some(({ port }) => port === flags.port);
    let wasPortTaken = false;
    const isOver = async (): Promise<boolean> => {
      inspector = await search.find();
      wasPortTaken ||= !inspector && isPortTaken();
      return inspector !== undefined || !isAlive(target) || isSpent();
    };
    if (!(await waitFor(isOver, Infinity, signal)) || inspector || !isAlive(target)) return inspector;
    if ((wasPortTaken || mayCollide) && !isPortTaken()) return undefined;
    this.dismissCloser();
    throw new LoopscopeError(
      wasPortTaken
        ? `pid ${pid} cannot open its inspector: port ${flags.port} is taken; free that port, or ${USE_THE_PRELOAD}`
        : `timed out: pid ${pid} did not open its inspector, as when a program has its own SIGUSR1 listener; ${USE_THE_PRELOAD}`,
    );
  }

  /** Undefined if the connection was lost. */
  private async use(inspector: Inspector, errand: Errand): Promise<{ value: unknown } | undefined> {
    const { pid } = this;
    const { listener } = inspector;
    const isOurs = this.closer !== undefined;
    const isExposed = isOurs && !isLoopback(listener.host);
    const options = { thenClose: isOurs, signal: this.deadline.signal };
    const outcome = await evaluate(inspector, isExposed ? NO_ERRAND : errand, options).then(
      (value) => ({ value }),
      () => undefined,
    );
    if (outcome && isOurs) {
      // The next process may need the same port, which this one may yet reopen for a moment.
      const isClosed = (): boolean => !listenersOf(pid).some(({ port }) => port === listener.port);
      await waitFor(() => !hasUnreadWakeUp(pid) && isClosed(), SETTLING_MS);
      if (isClosed()) this.dismissCloser();
      lastClosedMs = performance.now();
    }
    if (isExposed)
      throw new LoopscopeError(
        `pid ${pid} opens its inspector on ${listener.host}, not on loopback, so it was closed again; ${USE_THE_PRELOAD}`,
      );
    return outcome;
  }

  private dismissCloser(): void {
    this.closer?.dismiss();
    this.closer = undefined;
  }
}

/** A cluster's primary passes the signal on to its workers, whose inspectors then have to be closed too. */
class Relay {
  private workers: Identity[] = [];
  private closer: ReturnType<typeof startCloser> | undefined;

  async expect(primary: Identity): Promise<void> {
    if (this.closer) return;
    for (const worker of clusterWorkersOf(primary.pid)) {
      if (!(await new InspectorSearch(worker.pid).find(1))) this.workers.push(worker);
    }
    if (this.workers.length > 0) this.closer = startCloser(this.workers);
  }

  async close(): Promise<void> {
    const outcomes = await Promise.all(
      this.workers.map((worker) => closeWhenOpen(worker, 2 * OPENING_MS).catch(() => false)),
    );
    if (outcomes.every(Boolean)) this.closer?.dismiss();
    else this.closer?.leaveInCharge();
  }
}

/** Runs an errand on the process's main thread. An inspector that is open already stays open. */
export async function visit(target: Identity, errand: Errand, patience: Patience): Promise<unknown> {
  const { pid } = target;
  const flags = inspectorFlagsOf(pid);
  if (!flags.isPublished)
    throw new LoopscopeError(`pid ${pid} hides its inspector with --inspect-publish-uid; ${USE_THE_PRELOAD}`);
  const relay = new Relay();
  const run = (): Promise<unknown> => new Visit(target, flags, patience, () => relay.expect(target)).run(errand);
  try {
    return await inTurn(turnOf(pid, flags), patience.timeoutMs, patience.signal, run);
  } finally {
    await relay.close();
  }
}
