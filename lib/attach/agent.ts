// Runs inside the target, once on each traced thread. It holds a Session and an unreferenced
// connection to the command. When that closes, for whatever reason, the session ends.
// Nothing here may throw into the program, print, or keep it alive.
import { existsSync, rmdirSync, rmSync, writeFileSync } from 'node:fs';
import { Session as InspectorSession } from 'node:inspector';
// Session needs it, and only now is it known to be safe to load a built-in module.
import 'node:perf_hooks';
import { connect, type Socket } from 'node:net';
import { dirname } from 'node:path';
import { isMainThread } from 'node:worker_threads';
import { loadAddons } from '../capture/binding';
import { Session } from '../capture/session';
import { expressionFor, type Order, type Reply, replyFileOf } from './loader';

/** The file's own thread finishes the job if the disk takes longer. */
const WRITE_WAIT_MS = 20;

/** By the command's socket. */
const attachments = new Map<string, { connection: Socket; session?: Session }>();

function quietly(action: () => void): void {
  try {
    action();
  } catch {
    // There is nobody to tell but the program, whose business it is not.
  }
}

/**
 * Reaches every worker, nested or stuck, through an inspector session that has no port. It lasts only
 * for this call, since `console` keeps what it is given while there is one.
 */
function passToWorkers(order: Order): void {
  if (!isMainThread) return;
  const inspector = new InspectorSession();
  const workers: string[] = [];
  inspector.on('NodeWorker.attachedToWorker', ({ params }) => workers.push(params.sessionId));
  inspector.connect();
  try {
    inspector.post('NodeWorker.enable', { waitForDebuggerOnStart: false });
    const params = { expression: expressionFor(order), returnByValue: true, silent: true };
    const message = JSON.stringify({ id: 1, method: 'Runtime.evaluate', params });
    for (const sessionId of workers) inspector.post('NodeWorker.sendMessageToWorker', { sessionId, message });
    // Each of these holds the others in memory until it is let go by name.
    for (const sessionId of workers) inspector.post('NodeWorker.detach', { sessionId });
    inspector.post('NodeWorker.disable');
  } finally {
    inspector.disconnect();
  }
}

/** It completes without the loop, which may be stuck. */
function stop(order: Order): void {
  const attachment = attachments.get(order.socket);
  if (!attachment) return;
  attachments.delete(order.socket);
  const { connection, session } = attachment;
  quietly(() => {
    session?.stop({ isInterrupt: order.action === 'stop' });
    session?.native.file?.waitUntilWritten(WRITE_WAIT_MS);
  });
  quietly(() => passToWorkers({ ...order, action: 'stop' }));
  connection.destroy();
}

/** A command that detaches has removed its socket first. One that was killed has left its files. */
function tidyUp(order: Order): void {
  const { socket, options, isScratch } = order;
  if (!isMainThread || !existsSync(socket)) return;
  const scratch = isScratch && options.file ? [options.file] : [];
  for (const path of [socket, replyFileOf(order), ...scratch]) rmSync(path, { force: true });
  rmdirSync(dirname(socket));
}

function start(order: Order): void {
  // An order can be delivered twice, or long after the command gave up.
  if (attachments.has(order.socket) || !existsSync(order.socket)) return;
  const connection = connect(order.socket).unref();
  const attachment: { connection: Socket; session?: Session } = { connection };
  attachments.set(order.socket, attachment);
  const onClosed = (): void => {
    if (!attachments.has(order.socket)) return;
    stop(order);
    quietly(() => tidyUp(order));
  };
  const tell = (error: unknown): void => {
    if (connection.writable) connection.write(`${JSON.stringify(error instanceof Error ? error.message : error)}\n`);
  };
  connection.on('error', onClosed).on('end', onClosed);
  connection.on('data', () => quietly(() => passToWorkers(order)));
  quietly(() => passToWorkers(order));
  const reply: Reply = {};
  try {
    // Last, so that none of this work is in the trace.
    attachment.session = new Session(order.options, tell, { isAttached: true });
  } catch (error) {
    reply.error = (error as Error).message;
    if (isMainThread) stop(order);
    else tell(`a worker is not traced: ${reply.error}`);
  }
  if (isMainThread) writeFileSync(replyFileOf(order), JSON.stringify(reply));
}

export function obey(order: Order): Reply {
  if (order.action === 'prepare') {
    const { v8 } = loadAddons();
    return typeof v8 === 'string' ? { warning: `no causes or culprits: ${v8}` } : {};
  }
  (order.action === 'start' ? start : stop)(order);
  return {};
}
