// Everything that is checked before a process is signalled.
import { constants } from 'node:os';
import { LoopscopeError } from '../errors';
import { runsNode } from './node-binary';
import {
  commandOf,
  descendantsOf,
  type Identity,
  isAlive,
  isSameFile,
  readEntry,
  readLink,
  statOf,
  statusField,
} from './procfs';

export const USE_THE_PRELOAD = 'start it with "node --require loopscope/register" instead';

/** The process has ended. Whether that is a failure depends on who was waiting for it. */
export class EndedError extends LoopscopeError {
  constructor(pid: number) {
    super(`pid ${pid} has ended`);
  }
}

/** A process that exists, and is this user's. */
export function identify(pid: number): Identity {
  if (process.platform !== 'linux') throw new LoopscopeError(`attaching works on Linux only; ${USE_THE_PRELOAD}`);
  const stat = statOf(pid);
  if (!stat) throw new LoopscopeError(`there is no process ${pid}`);
  const [group, uid] = [statusField(pid, 'Tgid'), statusField(pid, 'Uid')];
  if (Number(group) !== pid) throw new LoopscopeError(`${pid} is a thread of process ${group}: give that pid`);
  if (pid === process.pid) throw new LoopscopeError(`pid ${pid} is this command itself`);
  // Not even root: the process itself opens the trace, with its own rights.
  if (Number(uid) !== process.geteuid?.())
    throw new LoopscopeError(
      `pid ${pid} belongs to another user (uid ${uid}): run this command as that user, as with sudo -u '#${uid}'`,
    );
  return stat;
}

export function notNode(pid: number): LoopscopeError {
  const below = descendantsOf([pid]).filter((child) => runsNode(child.pid));
  const pids = below.slice(0, 8).map((child) => child.pid);
  const hint = pids.length > 0 ? `; Node runs below it as pid ${pids.join(', ')}, which --children takes in` : '';
  return new LoopscopeError(`pid ${pid} is not a Node process (it is "${commandOf(pid)}")${hint}`);
}

/** Throws unless it is Node, and shares this command's loopback interface and these paths. */
export function checkReachable({ pid }: Identity, paths: readonly string[]): void {
  identify(pid);
  if (readLink(pid, 'exe') === '')
    throw new LoopscopeError(
      `pid ${pid} may not be inspected by this user (it has changed its user, or has capabilities); ${USE_THE_PRELOAD}`,
    );
  if (!runsNode(pid)) throw notNode(pid);
  if (readLink(pid, 'ns/net') !== readLink(process.pid, 'ns/net'))
    throw new LoopscopeError(
      `pid ${pid} is in a container or another network namespace: run this command in there, as with docker exec`,
    );
  const hidden = paths.find((path) => !isSameFile(path, `/proc/${pid}/root${path}`));
  if (hidden)
    throw new LoopscopeError(
      `pid ${pid} has its own file system and cannot see ${hidden}: run this command in there, or set TMPDIR and -o to a folder that both see`,
    );
  if (/[Tt]/.test(statOf(pid)?.state ?? ''))
    throw new LoopscopeError(`pid ${pid} is stopped: continue it first, with kill -CONT ${pid}`);
}

export interface InspectorFlags {
  host: string;
  /** 0 for any free one. */
  port: number;
  /** Whether `/json/list` gives the address to connect to. */
  isPublished: boolean;
  isSignalDisabled: boolean;
}

/** What Node's options say. The program may have changed the port since, or overwritten its command line. */
export function parseInspectorFlags(words: readonly string[]): InspectorFlags {
  const flags: InspectorFlags = { host: '127.0.0.1', port: 9229, isPublished: true, isSignalDisabled: false };
  words.forEach((word, index) => {
    const [spelling, joined] = word.split('=', 2);
    const name = spelling.replaceAll('_', '-');
    const value = joined ?? (/^--(inspect-port|debug-port|inspect-publish-uid)$/.test(name) ? words[index + 1] : '');
    if (name === '--disable-sigusr1') flags.isSignalDisabled = true;
    if (name === '--inspect-publish-uid') flags.isPublished = /\bhttp\b/.test(value);
    if (!value || !/^--(inspect(-brk|-wait|-port)?|debug-port)$/.test(name)) return;
    const [, host, port] = /^(.*?):?((?<=^|:)\d+)?$/.exec(value) ?? [];
    if (host) flags.host = host.replace(/^\[|\]$/g, '');
    if (port) flags.port = Number(port);
  });
  return flags;
}

export function inspectorFlagsOf(pid: number): InspectorFlags {
  const options = /(?:^|\0)NODE_OPTIONS=([^\0]*)/.exec(readEntry(pid, 'environ'))?.[1] ?? '';
  return parseInspectorFlags([...options.replaceAll('"', '').split(/\s+/), ...readEntry(pid, 'cmdline').split('\0')]);
}

export const isLoopback = (host: string): boolean => /^(localhost|::1|127(\.\d+){3})$/.test(host);

/** Node installs its handler a moment after it starts. Removing a SIGUSR1 listener takes it away again. */
export const catchesSignal = (pid: number): boolean =>
  ((BigInt(`0x0${statusField(pid, 'SigCgt')}`) >> BigInt(constants.signals.SIGUSR1 - 1)) & 1n) === 1n;

/** The only place that signals another process. */
export function sendSignal(target: Identity, { host, isSignalDisabled }: InspectorFlags): void {
  const { pid } = target;
  if (!isAlive(target)) throw new EndedError(pid);
  if (!runsNode(pid)) throw notNode(pid);
  if (isSignalDisabled) throw new LoopscopeError(`pid ${pid} runs with --disable-sigusr1; ${USE_THE_PRELOAD}`);
  if (!catchesSignal(pid))
    throw new LoopscopeError(`pid ${pid} does not handle SIGUSR1, which could kill it; ${USE_THE_PRELOAD}`);
  if (!isLoopback(host))
    throw new LoopscopeError(`pid ${pid} would open its inspector on ${host}, not on loopback; ${USE_THE_PRELOAD}`);
  try {
    process.kill(pid, 'SIGUSR1');
  } catch {
    throw isAlive(target) ? new LoopscopeError(`this user may not signal pid ${pid}`) : new EndedError(pid);
  }
}

/** All that can be said from outside about a process that runs no JavaScript. */
export function describeNativeCall(pid: number): string {
  const child = descendantsOf([pid]).at(-1);
  const state = statOf(pid)?.state;
  const waitingIn = readEntry(pid, 'wchan');
  if (state === 'R') return 'computing inside a native call';
  const where = /^[a-z_]/.test(waitingIn) ? ` (in the kernel's ${waitingIn})` : '';
  const suspect = child ? `, perhaps waiting for pid ${child.pid}, "${commandOf(child.pid)}"` : '';
  return `blocked inside a native call${where}${suspect}`;
}
