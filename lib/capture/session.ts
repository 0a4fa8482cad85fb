import { setTimeout } from 'node:timers';
import { describeFailure, LoopscopeError } from '../errors';
import { Flag } from '../format/records';
import { MEGABYTE, MS, SECOND } from '../units';
import {
  type Core,
  Delivery,
  loadAddons,
  type NativeFileOptions,
  type NativeSubscription,
  OVER_BUDGET,
} from './binding';
import { join, leave, type Member, whereAreWe } from './lifecycle';
import type { CheckedOptions } from './options';

/** Takes a tracer's chunks as they come. */
export interface Receiver {
  /** Whether it wants them promptly, at the price of waking the loop up to ten times a second. */
  readonly isEager: boolean;
  receive(chunks: Buffer): void;
  /** The loop has nothing left to do, or the session has stopped. */
  onIdle?(): void;
}

const DEFAULT_MAX_FILE_MEGABYTES = 1000;
const WRITE_DEADLINE_MS = 5000;

function fileOptionsOf(path: string, options: CheckedOptions): NativeFileOptions {
  const { append = false, maxFileMegabytes = DEFAULT_MAX_FILE_MEGABYTES, keepSeconds, keepMegabytes } = options;
  if (
    append &&
    (require('../format/foreign-file') as typeof import('../format/foreign-file')).holdsSomethingElse(path)
  ) {
    throw new LoopscopeError(`cannot add to ${path}: it is not a loopscope trace`);
  }
  const isFlightRecorder = keepSeconds !== undefined || keepMegabytes !== undefined;
  return {
    path,
    append,
    maxBytes: maxFileMegabytes * MEGABYTE,
    keepNs: isFlightRecorder ? (keepSeconds ?? 86_400) * SECOND : 0,
    keepBytes: isFlightRecorder ? (keepMegabytes ?? 32) * MEGABYTE : 0,
  };
}

export function warn(error: unknown): void {
  process.emitWarning(`loopscope: ${error instanceof Error ? error.message : String(error)}`, 'LoopscopeWarning');
}

/** One tracing of this thread's loop, without any decoding. Tracers, `register` and the metrics build on it. */
export class Session implements Member {
  readonly core: Core;
  readonly native: NativeSubscription;
  readonly timesTicks: boolean;
  /** Time 0, in milliseconds since 1970. */
  readonly wallOriginMs: number;
  /** On the `process.hrtime.bigint()` clock. */
  stoppedAtNs: bigint | undefined;
  private readonly receivers = new Set<Receiver>();
  private isDelivering = false;
  private hasReportedFailure = false;
  private stopping: Promise<void> | undefined;

  /** `onError` gets every later failure. It must not throw. What an attached session finds is never start-up. */
  constructor(
    readonly options: CheckedOptions,
    private readonly onError: (error: unknown) => void = warn,
    { isAttached = false } = {},
  ) {
    const { core, v8 } = loadAddons();
    const {
      file,
      stallThresholdMs = 50,
      profile = false,
      microtasks = false,
      allPhases = false,
      portable = false,
    } = options;
    const fileOptions = file === undefined ? undefined : fileOptionsOf(file, options);
    const { inScript, isLoading } = whereAreWe(core);
    const loading = isLoading && !isAttached;
    // Loading that module takes a fifth of all the time that starting does.
    const threadId = core.isMainThread()
      ? 0
      : (require('node:worker_threads') as typeof import('node:worker_threads')).threadId;
    const started = core.start(
      {
        stallThresholdUs: stallThresholdMs * 1000,
        profile,
        microtasks,
        allPhases,
        portable,
        inScript,
        loading,
        threadId,
      },
      fileOptions,
      typeof v8 === 'string' ? undefined : v8.factory,
      () => this.onWake(),
    );
    if (typeof started === 'number') throw new LoopscopeError(`cannot write ${file}: ${describeFailure(started)}`);
    this.core = core;
    this.native = started;
    this.wallOriginMs = Date.now() - Number(process.hrtime.bigint() - started.originNs) / 1e6;
    this.timesTicks = (started.flags & Flag.everyDrain) !== 0;
    join(this, core);
  }

  /** Runs work of loopscope's own, whose time must not become a finding against the program. */
  asOverhead<Result>(work: () => Result): Result {
    const startNs = process.hrtime.bigint();
    const result = work();
    const durationNs = Number(process.hrtime.bigint() - startNs);
    if (durationNs > MS) this.core.recordOverhead(durationNs);
    return result;
  }

  /** It gets the chunks that are sealed from now on. */
  add(receiver: Receiver): void {
    this.receivers.add(receiver);
    this.updateDelivery();
  }

  remove(receiver: Receiver): void {
    this.receivers.delete(receiver);
    this.updateDelivery();
  }

  /** Call it when a receiver's `isEager` changes. */
  updateDelivery(): void {
    const receivers = [...this.receivers];
    this.native.setDelivery(
      receivers.some(({ isEager }) => isEager) ? Delivery.eager : receivers.length > 0 ? Delivery.lazy : Delivery.none,
    );
  }

  /** Brings the file's queue and every receiver up to the present. Without `settleNow`, a fresh stall waits for its last samples. */
  flush(settleNow = true): void {
    if (this.stoppedAtNs === undefined) this.core.flush(settleNow);
    if (this.isDelivering) return; // Called from a listener: the delivery under way takes it up.
    this.isDelivering = true;
    const wasRunning = this.stoppedAtNs === undefined;
    const chunks = this.native.take();
    for (const receiver of [...this.receivers]) {
      try {
        if (chunks.length > 0) receiver.receive(chunks);
      } catch (error) {
        this.onError(error);
      }
    }
    this.isDelivering = false;
    if (wasRunning && this.stoppedAtNs !== undefined) this.flush();
    else if (!wasRunning) this.announceIdle();
  }

  /**
   * Delivers what remains before it returns. The promise is for the file.
   * An interrupt comes in the middle of the program's work, so a stall that it finds is not over.
   */
  stop({ isInterrupt = false } = {}): Promise<void> {
    if (this.stoppedAtNs === undefined) {
      this.native.stop(isInterrupt);
      this.stoppedAtNs = process.hrtime.bigint();
      leave(this);
      this.stopping = this.written();
      this.flush();
    }
    return this.stopping ?? Promise.resolve();
  }

  /** Resolves once the file has all that was flushed, or the disk has had long enough. */
  async written(): Promise<void> {
    const { file } = this.native;
    await undefined;
    for (let waitedMs = 0; file && !file.waitUntilWritten(waitedMs === 0 ? 2 : 0); waitedMs += 5) {
      if (waitedMs >= WRITE_DEADLINE_MS)
        return this.onError(new LoopscopeError(`${this.options.file} is still being written: the disk is slow`));
      await new Promise((resolve) => setTimeout(resolve, 5));
    }
    this.reportFailure();
  }

  onLoopEnd(isFinal: boolean): void {
    // Listeners are left until the exit: if they queued work now, there would be more to deliver, for ever.
    const hasWaiters = [...this.receivers].some((receiver) => (isFinal ? receiver.isEager : receiver.onIdle));
    if (hasWaiters) this.flush();
    this.announceIdle();
    this.reportFailure();
  }

  private announceIdle(): void {
    for (const receiver of [...this.receivers]) receiver.onIdle?.();
  }

  private onWake(): void {
    if (this.receivers.size > 0) this.flush(false);
    this.updateDelivery();
    this.reportFailure();
  }

  private reportFailure(): void {
    const failure = this.native.file?.error();
    if (!failure || this.hasReportedFailure) return;
    this.hasReportedFailure = true;
    const { file, maxFileMegabytes = DEFAULT_MAX_FILE_MEGABYTES } = this.options;
    const message =
      failure === OVER_BUDGET
        ? `recording has stopped: ${file} reached its limit of ${maxFileMegabytes} MB`
        : `cannot write ${file}: ${describeFailure(failure)}`;
    this.onError(new LoopscopeError(message));
  }
}
