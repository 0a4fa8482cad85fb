import { EventEmitter } from 'node:events';
import { LoopscopeError } from '../errors';
import { PHASES, type Phase, type TraceEvent } from '../events';
import { PhaseId } from '../format/records';
import type { Report } from '../report/types';
import type { NativePool } from './binding';
import type { Capabilities } from './capabilities';
import { checkOptions, type TraceOptions } from './options';
import { type Receiver, Session, warn } from './session';
import type { Stats } from './stats';

export type TracerEvents = { [Event in TraceEvent as Event['type']]: [event: Event] } & { error: [error: Error] };

export interface PoolNow {
  /** Undefined if it cannot be known. Before the pool starts, the size that it would have. */
  size: number | undefined;
  queued: number;
  running: number;
  /** Since this tracer began. */
  peakQueued: number;
}

const EVENT_TYPES: ReadonlyArray<TraceEvent['type']> = ['phase', 'task', 'stall', 'gc', 'microtasks', 'mark', 'lost'];
const MAX_MARK_LENGTH = 1000;

/** Traces the loop of the thread that made it. Events arrive in batches, up to ten times a second. */
export class Tracer extends EventEmitter<TracerEvents> implements AsyncIterable<TraceEvent>, AsyncDisposable {
  /** The moment from which every `startNs` counts, on the `process.hrtime.bigint()` clock. */
  readonly originNs: bigint;
  readonly #session: Session;
  readonly #statsFile: string | undefined;
  readonly #poolAtStart: NativePool | undefined;
  #stats: Stats | undefined;
  #listening: Receiver | undefined;

  constructor(options: TraceOptions) {
    super();
    const session = new Session(checkOptions(options), (error) => this.#fail(error));
    this.#session = session;
    this.#poolAtStart = session.native.pool();
    this.originNs = session.native.originNs;
    this.#statsFile = session.native.file?.canBeReadBack ? session.options.file : undefined;
    if (this.#statsFile === undefined) session.add({ isEager: false, receive: (chunks) => this.#gather(chunks) });
  }

  /** What is exact here, what is missing, and why. */
  get capabilities(): Capabilities {
    return (require('./capabilities') as typeof import('./capabilities')).capabilitiesOf(
      this.#session.native,
      this.#poolAtStart,
    );
  }

  /** `unknown` once the tracer has stopped. */
  currentPhase(): Phase {
    const code = this.#session.stoppedAtNs === undefined ? this.#session.core.phase() : PhaseId.unknown;
    return code === PhaseId.pendingAfterPoll ? 'pending' : PHASES[code];
  }

  /** The process's thread pool at this moment. Undefined where it cannot be traced, and after `stop()`. */
  pool(): PoolNow | undefined {
    const pool = this.#session.native.pool();
    return (
      pool && { size: pool.size || undefined, queued: pool.queued, running: pool.running, peakQueued: pool.peakQueued }
    );
  }

  /** A report on everything since the start. */
  stats(): Report {
    const stats = this.#loadStats();
    return this.#session.asOverhead(() => stats.report());
  }

  /** Names this moment, in the events and for `--from` and `--to`. */
  mark(name: string): void {
    if (typeof name !== 'string' || name.length > MAX_MARK_LENGTH)
      throw new LoopscopeError(`mark() takes a name of at most ${MAX_MARK_LENGTH} characters`);
    if (this.#session.stoppedAtNs === undefined) this.#session.core.mark(name);
  }

  /** Writes everything so far to the file. That is how a flight recorder is asked for what it holds. */
  async save(): Promise<void> {
    const { file } = this.#session.native;
    if (!file) throw new LoopscopeError('save() needs a tracer with a "file"');
    this.#session.flush();
    file.save();
    await this.#session.written();
  }

  /** Delivers every remaining event, finishes the file, and then resolves. */
  stop(): Promise<void> {
    return this.#session.stop();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  /** Every type of event, until `stop()` or until the loop has nothing left to do. */
  [Symbol.asyncIterator](): AsyncIterableIterator<TraceEvent> {
    return this.#receivers().iterate(this.#session);
  }

  static {
    // `once` and its like go through these.
    for (const method of ['on', 'addListener', 'prependListener'] as const) {
      Tracer.prototype[method] = function (this: Tracer, ...args: unknown[]): Tracer {
        Reflect.apply(EventEmitter.prototype[method], this, args);
        this.#listen();
        return this;
      };
    }
  }

  #listen(): void {
    const hasListeners = (): boolean => EVENT_TYPES.some((type) => this.listenerCount(type) > 0);
    if (!hasListeners()) return;
    let receive: Receiver['receive'] | undefined;
    this.#listening ??= {
      get isEager(): boolean {
        return hasListeners();
      },
      receive: (chunks) => {
        receive ??= this.#receivers().feedEvents(this.#session, (event) => this.#emitSafely(event));
        receive(chunks);
      },
    };
    this.#session.add(this.#listening);
  }

  #emitSafely(event: TraceEvent): void {
    try {
      (this as EventEmitter).emit(event.type, event);
    } catch (error) {
      this.#fail(error);
    }
  }

  /** No failure of a tracer's ends the program. */
  #fail(error: unknown): void {
    try {
      if (this.listenerCount('error') === 0) warn(error);
      else this.emit('error', error instanceof Error ? error : new Error(String(error)));
    } catch (thrown) {
      warn(thrown);
    }
  }

  // Decoding is loaded when it is first needed, which keeps trace() quick.
  #receivers(): typeof import('./receivers') {
    return this.#session.asOverhead(() => require('./receivers'));
  }

  #gather(chunks: Buffer): void {
    const stats = this.#loadStats();
    this.#session.asOverhead(() => stats.receive(chunks));
  }

  #loadStats(): Stats {
    this.#stats ??= this.#session.asOverhead(
      () => new (require('./stats') as typeof import('./stats')).Stats(this.#session, this.#statsFile),
    );
    return this.#stats;
  }
}
