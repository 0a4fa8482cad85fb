// What Linux shows of another process. It may end at any moment, so what cannot be read is empty.
import { closeSync, openSync, readdirSync, readFileSync, readlinkSync, readSync, statSync } from 'node:fs';

export function unlessGone<Result>(read: () => Result, fallback: Result): Result {
  try {
    return read();
  } catch {
    return fallback;
  }
}

export const readEntry = (pid: number, name: string): string =>
  unlessGone(() => readFileSync(`/proc/${pid}/${name}`, 'utf8'), '');

export const readLink = (pid: number, name: string): string =>
  unlessGone(() => readlinkSync(`/proc/${pid}/${name}`), '');

const numbersIn = (folder: string): number[] =>
  unlessGone(() => readdirSync(folder), [])
    .map(Number)
    .filter(Number.isInteger)
    .sort((left, right) => left - right);

export const threadsOf = (pid: number): number[] => numbersIn(`/proc/${pid}/task`);

export const statusField = (pid: number, name: string): string =>
  new RegExp(`^${name}:\\s*(\\S+)`, 'm').exec(readEntry(pid, 'status'))?.[1] ?? '';

/** The number that the process knows itself by. */
export const ownPidOf = (pid: number): number =>
  Number(/^NSpid:.*\b(\d+)$/m.exec(readEntry(pid, 'status'))?.[1] ?? pid);

/** One process. Its start time tells it from a later one with the same pid. */
export interface Identity {
  pid: number;
  startedAt: string;
}

export function statOf(pid: number): (Identity & { state: string; parent: number }) | undefined {
  const text = readEntry(pid, 'stat');
  // The name, in brackets, may hold anything.
  const fields = text.slice(text.lastIndexOf(')') + 2).split(' ');
  const isLiving = text !== '' && !'ZX'.includes(fields[0]);
  return isLiving ? { pid, state: fields[0], parent: Number(fields[1]), startedAt: fields[19] } : undefined;
}

export const isAlive = ({ pid, startedAt }: Identity): boolean => statOf(pid)?.startedAt === startedAt;

export const commandOf = (pid: number): string => readEntry(pid, 'cmdline').replaceAll('\0', ' ').trim().slice(0, 100);

/** The descendants of these processes, parents first, leaving out this command and whatever it has started. */
export function descendantsOf(ancestors: readonly number[]): Identity[] {
  const others = numbersIn('/proc').flatMap((pid) => (pid === process.pid ? [] : (statOf(pid) ?? [])));
  const family = new Set(ancestors);
  const found: Identity[] = [];
  for (const pid of family) {
    for (const child of others.filter((other) => other.parent === pid && !family.has(other.pid))) {
      family.add(child.pid);
      found.push(child);
    }
  }
  return found;
}

/** What each descriptor refers to, as in "socket:[1234]", lowest first. */
export const descriptorsOf = (pid: number): Map<number, string> =>
  new Map(numbersIn(`/proc/${pid}/fd`).map((fd) => [fd, readLink(pid, `fd/${fd}`)]));

export function isSameFile(path: string, otherPath: string): boolean {
  return unlessGone(() => {
    const [one, other] = [path, otherPath].map((name) => statSync(name, { bigint: true }));
    return one.dev === other.dev && one.ino === other.ino;
  }, false);
}

export const holdsOpen = (pid: number, path: string): boolean => [...descriptorsOf(pid).values()].includes(path);

/** Before the main thread's, Node makes a loop for trace events and one for V8's delayed tasks. */
const MAIN_LOOP = 2;

/** The epoll descriptors of the main thread's loop, and of later ones: workers' and the inspector's. */
export function loopsOf(descriptors: Map<number, string>): { main: number | undefined; later: number[] } {
  const epolls = [...descriptors].filter(([, link]) => link === 'anon_inode:[eventpoll]').map(([fd]) => fd);
  return { main: epolls[MAIN_LOOP], later: epolls.slice(MAIN_LOOP + 1) };
}

export const watchedBy = (pid: number, epoll: number): number[] =>
  [...readEntry(pid, `fdinfo/${epoll}`).matchAll(/^tfd:\s*(\d+)/gm)].map(([, fd]) => Number(fd));

/** Whether the main thread has been asked to wake up, and has not been back to its loop since. */
export function hasUnreadWakeUp(pid: number): boolean {
  const descriptors = descriptorsOf(pid);
  const { main = -1 } = loopsOf(descriptors);
  const [wakeUp] = [...descriptors].find(([fd, link]) => fd > main && link === 'anon_inode:[eventfd]') ?? [];
  return /^eventfd-count:\s*[1-9a-f]/m.test(readEntry(pid, `fdinfo/${wakeUp}`));
}

export interface Listener {
  host: string;
  port: number;
  /** As a descriptor's link names it. */
  socket: string;
}

/** The kernel prints an address as 32-bit words in the machine's order, which is little-endian wherever the addon runs. */
function hostOf(hex: string): string {
  const bytes = Buffer.from(hex, 'hex').swap32();
  if (bytes.length === 4) return bytes.join('.');
  return new URL(`http://[${bytes.toString('hex').replace(/(.{4})(?!$)/g, '$1:')}]`).hostname.slice(1, -1);
}

/** Listeners come first, and a server under load has thousands of other rows, which are slow to read. */
function listenerRows(table: string): string[][] {
  const fd = openSync(table, 'r');
  try {
    const block = Buffer.allocUnsafe(4096);
    for (let text = ''; ; ) {
      const length = readSync(fd, block);
      text += block.toString('latin1', 0, length);
      const lines = text.split('\n').slice(1, -1);
      const rows = lines.map((line) => line.trim().split(/\s+/));
      const listening = rows.filter((row) => row[3] === '0A');
      if (length === 0 || listening.length < rows.length) return listening;
    }
  } finally {
    closeSync(fd);
  }
}

/** Every listening TCP socket in this network namespace, whoever holds it. */
export function allListeners(): Listener[] {
  return ['tcp', 'tcp6']
    .flatMap((table) => unlessGone(() => listenerRows(`/proc/self/net/${table}`), []))
    .map((row) => {
      const [host, port] = row[1].split(':');
      return { host: hostOf(host), port: Number.parseInt(port, 16), socket: `socket:[${row[9]}]` };
    });
}

/** The children that Node's cluster module has forked. */
export function clusterWorkersOf(pid: number): Identity[] {
  return descendantsOf([pid]).filter(
    (child) => statOf(child.pid)?.parent === pid && readEntry(child.pid, 'environ').includes('NODE_UNIQUE_ID='),
  );
}
