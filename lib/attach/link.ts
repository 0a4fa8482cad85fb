// The command's side of the tracing of one process.
import { once } from 'node:events';
import { readFileSync, rmSync } from 'node:fs';
import { createServer, type Server, type Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { describeFailure, LoopscopeError } from '../errors';
import { type Patience, visit } from './inspector-visit';
import { expressionFor, FIND_WORKERS, type Order, type Reply, replyFileOf } from './loader';
import { descriptorsOf, holdsOpen, type Identity, isAlive, loopsOf, threadsOf, unlessGone } from './procfs';
import { EndedError } from './target';
import { waitFor } from './waiting';

/** A loop that has not let go by then is taken to be stuck. */
const LET_GO_MS = 1000;
const REENTRY_MS = 3000;
const WRITE_MS = 2000;
const ATTEMPTS = 5;
/** A new thread may be a worker that is not ready yet, so it is tried on each of these calls of `findWorkers()`. */
const WORKER_TRIES = [0, 1, 3, 7, 15, 31];

export class Link {
  private readonly server: Server = createServer((connection) => this.accept(connection));
  /** One for each traced thread. */
  private readonly connections = new Set<Socket>();
  private threads = new Set<number>();
  private callsSinceNewThread = 0;

  constructor(
    readonly target: Identity,
    private readonly order: Order,
    private readonly notify: (message: string) => void,
  ) {}

  /** Gives what the user should know of this tracing, if anything. */
  async start(patience: Patience): Promise<string | undefined> {
    const { pid } = this.target;
    await once(this.server.listen(this.order.socket), 'listening').catch((error) => {
      throw new LoopscopeError(`cannot listen on ${this.order.socket}: ${describeFailure(error)}`);
    });
    try {
      const reply = await this.send('start', patience);
      if (reply.unsupported)
        throw new LoopscopeError(
          `pid ${pid} runs Node ${reply.unsupported}; loopscope needs 20.19, 22.12, or a later major version`,
        );
      const { error } = reply.error ? reply : await this.awaitStart(patience);
      if (error) throw new LoopscopeError(`pid ${pid} cannot be traced: ${error}`);
      return reply.warning;
    } catch (error) {
      this.hangUp();
      throw error;
    }
  }

  /** Call it often. It disturbs the process only after a thread has appeared, and only if it has workers. */
  findWorkers(): void {
    const { pid } = this.target;
    const threads = threadsOf(pid);
    if (threads.some((thread) => !this.threads.has(thread))) this.callsSinceNewThread = 0;
    this.threads = new Set(threads);
    if (!WORKER_TRIES.includes(this.callsSinceNewThread++)) return;
    if (loopsOf(descriptorsOf(pid)).later.length < this.connections.size) return;
    // The main thread is the first to connect.
    const [main] = this.connections;
    if (main?.writableLength === 0) main.write(FIND_WORKERS);
  }

  /** Never throws. Once it resolves, the trace has all that the process will write, unless it has said otherwise. */
  async stop(): Promise<void> {
    const { target, connections, order } = this;
    const hasLetGo = (): boolean => connections.size === 0;
    this.server.close();
    for (const connection of connections) connection.end();
    if (!(await waitFor(hasLetGo, LET_GO_MS))) {
      const wasEntered = await this.send('stop', { timeoutMs: REENTRY_MS }).then(Boolean, () => false);
      const isStopped = await waitFor(hasLetGo, wasEntered ? LET_GO_MS : 0);
      const outcome = isStopped ? 'tracing has stopped' : 'tracing stops by itself when that ends';
      if (isAlive(target)) this.notify(`pid ${target.pid} is still in a stall; ${outcome}`);
    }
    if (hasLetGo()) await waitFor(() => !holdsOpen(target.pid, order.options.file ?? ''), WRITE_MS);
    this.hangUp();
  }

  /** Gives the reply to `prepare`. Closing the inspector can take a while, so the action comes after that. */
  private async send(action: 'start' | 'stop', patience: Patience): Promise<Reply> {
    const errand = {
      question: expressionFor({ ...this.order, action: 'prepare' }),
      action: expressionFor({ ...this.order, action }),
    };
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      const reply = (await visit(this.target, errand, patience)) as Reply | undefined;
      if (reply && !reply.tryAgain) return reply;
    }
    return { error: 'it is starting or exiting, or has replaced globals that loopscope needs' };
  }

  private async awaitStart({ timeoutMs, signal }: Patience): Promise<Reply> {
    const { target } = this;
    const file = replyFileOf(this.order);
    const read = (): Reply | undefined => unlessGone(() => JSON.parse(readFileSync(file, 'utf8')), undefined);
    await waitFor(() => read() !== undefined || !isAlive(target), timeoutMs, signal);
    const reply = read();
    rmSync(file, { force: true });
    if (reply) return reply;
    signal?.throwIfAborted();
    if (!isAlive(target)) throw new EndedError(target.pid);
    return { error: 'it did not answer in time; --timeout waits longer' };
  }

  private accept(connection: Socket): void {
    this.connections.add(connection);
    connection.on('close', () => this.connections.delete(connection));
    createInterface({ input: connection })
      .on('line', (line) => this.notify(`pid ${this.target.pid}: ${unlessGone(() => JSON.parse(line), line)}`))
      .on('error', () => connection.destroy());
  }

  private hangUp(): void {
    this.server.close();
    for (const connection of this.connections) connection.destroy();
  }
}
