// The tracing of a running process, and if asked of its descendants, into one file.
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { CheckedOptions } from '../capture/options';
import { describeFailure, LoopscopeError } from '../errors';
import { Link } from './link';
import { runsNode } from './node-binary';
import { descendantsOf, holdsOpen, type Identity, isAlive, ownPidOf } from './procfs';
import { checkReachable, EndedError, identify, notNode } from './target';
import { pause, waitFor } from './waiting';

export interface AttachOptions {
  /** `file` must exist, and is emptied only once tracing has begun. Without one, a temporary file is used. */
  trace: CheckedOptions;
  children: boolean;
  /** How long to wait for each process to run JavaScript. */
  timeoutMs: number;
  /** Ends any waiting. */
  signal: AbortSignal;
  /** Gets lines for the user about what does not stop the tracing. */
  notify(message: string): void;
}

const STARTING_MS = 500;
const WORKERS_EVERY_MS = 100;
const CHILDREN_EVERY_MS = 500;
/** A socket's path has room for 107 bytes. */
const MAX_TEMPORARY_PATH_BYTES = 60;

function makePrivateFolder(): string {
  const parent = Buffer.byteLength(tmpdir()) > MAX_TEMPORARY_PATH_BYTES ? '/tmp' : tmpdir();
  try {
    return realpathSync(mkdtempSync(join(parent, 'loopscope-')));
  } catch (error) {
    throw new LoopscopeError(`cannot make a folder in ${parent}: ${describeFailure(error)}; set TMPDIR`);
  }
}

const keyOf = ({ pid, startedAt }: Identity): string => `${pid}-${startedAt}`;

export class Attachment {
  readonly file: string;
  private readonly root: Identity;
  private readonly folder: string;
  private links: Link[] = [];
  /** The living processes that have been tried, whether or not they could be traced. */
  private readonly tried = new Map<string, Identity>();
  private hasBegun = false;
  private lastWarning: string | undefined;

  /** Follow it with `start()`, and in every case with `dispose()`. */
  constructor(
    pid: number,
    private readonly options: AttachOptions,
  ) {
    this.root = identify(pid);
    this.folder = makePrivateFolder();
    this.file = options.trace.file ?? join(this.folder, 'live.loopscope');
    if (!options.trace.file) writeFileSync(this.file, '', { mode: 0o600 });
  }

  /** The processes that are being traced. */
  get pids(): number[] {
    return this.links.map(({ target }) => target.pid);
  }

  /** As the trace has them: in a pid namespace of its own, a process knows itself by another number. */
  livingPids(): Set<number> {
    return new Set([...this.tried.values()].filter(isAlive).map(({ pid }) => ownPidOf(pid)));
  }

  /** Throws unless at least one process is now traced. */
  async start(): Promise<void> {
    const { root } = this;
    const { children, signal } = this.options;
    // A process that has only just been started may not be Node yet.
    if (!children) await waitFor(() => runsNode(root.pid), STARTING_MS, signal);
    // With its children, the root may be a shell or an init.
    if (!children || runsNode(root.pid)) await this.add(root, signal);
    if (children) await this.addChildren(signal);
    if (this.hasBegun) return;
    signal.throwIfAborted();
    throw this.tried.size > 0 ? new LoopscopeError(`no process below ${root.pid} could be traced`) : notNode(root.pid);
  }

  /** Takes in new workers and children, until `signal` is aborted or every process has ended. */
  async follow(signal: AbortSignal): Promise<void> {
    const { children } = this.options;
    const isWanted = (): boolean => !signal.aborted && (this.links.length > 0 || isAlive(this.root));
    const followWorkers = async (): Promise<void> => {
      for (; isWanted(); await pause(WORKERS_EVERY_MS, signal)) {
        const ended = this.links.filter(({ target }) => !isAlive(target));
        this.links = this.links.filter((link) => !ended.includes(link));
        await Promise.all(ended.map((link) => link.stop()));
        for (const link of this.links) link.findWorkers();
      }
    };
    const followChildren = async (): Promise<void> => {
      for (; children && isWanted(); await pause(CHILDREN_EVERY_MS, signal)) await this.addChildren(signal);
    };
    await Promise.all([followWorkers(), followChildren()]);
  }

  /** Stops the tracing in every process. */
  async detach(): Promise<void> {
    await Promise.all(this.links.splice(0).map((link) => link.stop()));
  }

  async dispose(): Promise<void> {
    await this.detach();
    rmSync(this.folder, { recursive: true, force: true });
  }

  /** One at a time, since a cluster's workers all want the same inspector port. */
  private async addChildren(signal: AbortSignal): Promise<void> {
    for (const [key, known] of this.tried) if (!isAlive(known)) this.tried.delete(key);
    for (const child of descendantsOf([...(isAlive(this.root) ? [this.root.pid] : []), ...this.pids])) {
      if (signal.aborted || this.tried.has(keyOf(child)) || !runsNode(child.pid)) continue;
      await this.add(child, signal).catch((error: unknown) => {
        if (signal.aborted || error instanceof EndedError || !isAlive(child)) return;
        if (!(error instanceof LoopscopeError)) throw error;
        this.options.notify(`left out: ${error.message}`);
      });
    }
  }

  private async add(target: Identity, signal: AbortSignal): Promise<void> {
    const { file, folder } = this;
    const { trace, timeoutMs, notify } = this.options;
    const { pid } = target;
    const agent = require.resolve('./agent');
    this.tried.set(keyOf(target), target);
    checkReachable(target, [agent, folder, file]);
    if (holdsOpen(pid, file))
      throw new LoopscopeError(`pid ${pid} is already recording to ${file}: choose another name for the output`);
    const link = new Link(
      target,
      {
        action: 'start',
        socket: join(folder, keyOf(target)),
        options: { ...trace, file, append: this.hasBegun },
        isScratch: !trace.file,
        agent,
        version: require('../../package.json').version,
      },
      notify,
    );
    const onBlocked = (description: string): void => notify(`waiting: pid ${pid} is ${description}`);
    const warning = await link.start({ timeoutMs, signal, onBlocked });
    if (warning && warning !== this.lastWarning) notify(warning);
    this.lastWarning = warning;
    this.links.push(link);
    this.hasBegun = true;
  }
}
