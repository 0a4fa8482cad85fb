// Talks to a process's inspector, and to no socket that is not proven to be that process's.
import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { connect, type Socket } from 'node:net';
import { json } from 'node:stream/consumers';
import { WebSocket } from 'ws';
import { allListeners, descriptorsOf, type Listener, loopsOf, readLink, watchedBy } from './procfs';

export interface OwnListener extends Listener {
  pid: number;
  fd: number;
  /** It is on a loop other than the main thread's, as the inspector's is. */
  isOffMainThread: boolean;
}

export interface Inspector {
  listener: OwnListener;
  path: string;
}

const ANSWER_MS = 2000;

export function listenersOf(pid: number): OwnListener[] {
  const listeners = new Map(allListeners().map((listener) => [listener.socket, listener]));
  const descriptors = descriptorsOf(pid);
  const offMainThread = new Set(loopsOf(descriptors).later.flatMap((epoll) => watchedBy(pid, epoll)));
  return [...descriptors].flatMap(([fd, link]) => {
    const listener = listeners.get(link);
    return listener ? [{ ...listener, pid, fd, isOffMainThread: offMainThread.has(fd) }] : [];
  });
}

export const isStillHeld = ({ pid, fd, socket }: OwnListener): boolean => readLink(pid, `fd/${fd}`) === socket;

const addressOf = ({ host }: Listener): string => ({ '0.0.0.0': '127.0.0.1', '::': '::1' })[host] ?? host;

/** No byte is sent unless the process held the address, alone, both before and after connecting. */
async function connectTo(listener: OwnListener, signal: AbortSignal): Promise<Socket> {
  const host = addressOf(listener);
  const isRival = (other: Listener): boolean =>
    other.port === listener.port && other.socket !== listener.socket && [host, listener.host].includes(other.host);
  if (allListeners().some(isRival) || !isStillHeld(listener)) throw new Error('the port is not its own');
  const socket = connect({ host, port: listener.port, noDelay: true, signal });
  await once(socket, 'connect');
  if (isStillHeld(listener)) return socket;
  socket.destroy();
  throw new Error('the port has changed hands');
}

/** Undefined if something else listens there. The inspector's own thread answers, even while the loop is stuck. */
export async function probe(listener: OwnListener): Promise<Inspector | undefined> {
  let socket: Socket | undefined;
  try {
    socket = await connectTo(listener, AbortSignal.timeout(ANSWER_MS));
    const request = get({ path: '/json/list', createConnection: () => socket });
    const [response] = (await once(request, 'response')) as [IncomingMessage];
    request.on('error', () => response.destroy());
    const [{ id, type }] = (await json(response)) as Array<{ id: string; type: string }>;
    return type === 'node' && /^[\da-f-]{36}$/.test(id) ? { listener, path: `/${id}` } : undefined;
  } catch {
    return undefined;
  } finally {
    socket?.destroy();
  }
}

/**
 * Node answers SIGUSR1 twice: by an interrupt, and again when its loop next polls. So a busy process
 * reopens an inspector that was closed in between. That poll is over by the second immediate from now.
 */
const CLOSE = `(function close(again) {
  process._debugEnd();
  if (again > 0) setImmediate(close, again - 1);
})(2)`;

export interface Errand {
  /** Its value is the result. */
  question: string;
  /** Evaluated next, once the inspector has been closed if it is to be. Its value is lost. */
  action: string;
}

export const NO_ERRAND: Errand = { question: '0', action: '0' };

/**
 * It rejects if the connection is lost before the answer comes. All is sent at once, so that from
 * then on nothing depends on this process staying alive.
 */
export async function evaluate(
  { listener, path }: Inspector,
  { question, action }: Errand,
  { thenClose, signal }: { thenClose: boolean; signal: AbortSignal },
): Promise<unknown> {
  const socket = await connectTo(listener, signal);
  const client = new WebSocket(`ws://localhost${path}`, { createConnection: () => socket, perMessageDeflate: false });
  try {
    return await new Promise((resolve, reject) => {
      const send = (id: number, source: string): void =>
        client.send(
          JSON.stringify({ id, method: 'Runtime.evaluate', params: { expression: source, returnByValue: true } }),
        );
      let answer: { value: unknown } | undefined;
      client.on('error', () => client.terminate());
      client.on('close', () => (answer ? resolve(answer.value) : reject(new Error('the connection was lost'))));
      client.on('open', () => {
        socket.cork();
        send(1, question);
        send(2, thenClose ? `${CLOSE}; ${action}` : action);
        socket.uncork();
      });
      client.on('message', (data) => {
        const { id, result } = JSON.parse(String(data));
        if (id === 1) answer = { value: result?.result?.value };
        if (id === 2) client.terminate();
      });
    });
  } finally {
    socket.destroy();
  }
}
