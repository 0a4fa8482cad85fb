import type { Command } from 'commander';
import { TraceTail } from '../analysis/trace-tail';
import type { Attachment } from '../attach/attachment';
import { commandOf } from '../attach/procfs';
import { pause } from '../attach/waiting';
import { SETTINGS } from '../capture/environment';
import { checkOptions } from '../capture/options';
import { plainText } from '../report/terminal';
import { MEGABYTE } from '../units';
import { printNotice, type TargetFlags, waitParser, whileAttached, withTarget } from './attaching';
import { type Context, layOutFrame, layOutLines } from './top-screen/layout';
import { LiveModel, type Snapshot } from './top-screen/live-model';
import { Screen, styled } from './top-screen/screen';

interface TopFlags extends TargetFlags {
  once?: boolean;
  /** In milliseconds. */
  interval?: number;
  stallThreshold?: string;
  profile: boolean;
}

/** The temporary trace is emptied whenever this much of it has been read. */
const DISCARD_BYTES = MEGABYTE;
/** Reached only if this command is suspended, or is killed while the target is stuck. */
const MAX_FILE_MEGABYTES = 256;
const READ_EVERY_MS = 250;
const ONCE_TIMEOUT_MS = 3000;

/** A snapshot after each interval, until `signal` is aborted. */
async function* snapshotsOf(
  attachment: Attachment,
  originNs: bigint,
  intervalMs: number,
  signal: AbortSignal,
): AsyncGenerator<Snapshot> {
  const model = new LiveModel();
  const tail = new TraceTail(attachment.file, model, { originNs });
  while (!signal.aborted) {
    for (const dueMs = performance.now() + intervalMs; !signal.aborted && performance.now() < dueMs; ) {
      await pause(Math.min(READ_EVERY_MS, dueMs - performance.now()), signal);
      tail.catchUp();
      tail.discardRead(DISCARD_BYTES);
    }
    if (!signal.aborted) yield model.take(attachment.livingPids());
  }
}

async function printOnce(snapshots: AsyncIterable<Snapshot>, context: Context): Promise<void> {
  for await (const snapshot of snapshots) {
    // A sleeping loop reports only once a second.
    if (!snapshot.loops.some(({ figures }) => figures)) continue;
    process.stdout.write(`${layOutFrame(snapshot, context, Infinity).map(styled).join('\n')}\n`);
    return;
  }
}

async function printLines(snapshots: AsyncIterable<Snapshot>): Promise<void> {
  let told = 0;
  for await (const snapshot of snapshots) {
    const lines = layOutLines(snapshot, snapshot.stalls.slice(0, snapshot.stallCount - told));
    told = snapshot.stallCount;
    process.stdout.write(lines.map((line) => `${line}\n`).join(''));
  }
}

async function showFrames(snapshots: AsyncIterable<Snapshot>, context: Context, screen: Screen): Promise<void> {
  try {
    screen.show(() => [{ text: `loopscope top  ${plainText(context.title)}`, style: 'inverse' }]);
    for await (const snapshot of snapshots) screen.show((height) => layOutFrame(snapshot, context, height));
  } finally {
    screen.close();
  }
}

async function top(pid: number, flags: TopFlags): Promise<void> {
  const { once, interval = 1000, stallThreshold, profile } = flags;
  const threshold =
    stallThreshold === undefined ? {} : SETTINGS.LOOPSCOPE_STALL_THRESHOLD(stallThreshold, '--stall-threshold');
  const trace = checkOptions({ ...threshold, profile, maxFileMegabytes: MAX_FILE_MEGABYTES });
  const originNs = process.hrtime.bigint();
  const notices: string[] = [];
  const context: Context = { title: commandOf(pid), wallOriginMs: Date.now(), notices };
  let hasScreen = false;
  const notify = (message: string): void => {
    if (!hasScreen) printNotice(message);
    if (!once) notices.splice(0, notices.push(message) - 2);
  };

  await whileAttached(pid, flags, { trace, notify }, async (attachment, ending) => {
    const { signal } = ending;
    let hasEnded = false;
    const following = attachment.follow(signal).finally(() => {
      hasEnded = !signal.aborted;
      ending.abort();
    });
    const snapshots = snapshotsOf(attachment, originNs, interval, signal);
    hasScreen = !once && process.stdout.isTTY && process.env.TERM !== 'dumb';
    try {
      if (hasScreen) await showFrames(snapshots, context, new Screen(() => ending.abort()));
      else await (once ? printOnce(snapshots, context) : printLines(snapshots));
    } finally {
      hasScreen = false;
      ending.abort();
      await following;
    }
    if (hasEnded) printNotice(`pid ${pid} has ended`);
  });
}

/** That the process cannot be entered is itself what `--once` was asked for. */
async function topOnce(pid: number, flags: TopFlags): Promise<void> {
  const { BlockedError } = require('../attach/inspector-visit') as typeof import('../attach/inspector-visit');
  try {
    await top(pid, { timeout: ONCE_TIMEOUT_MS, ...flags });
  } catch (error) {
    if (!(error instanceof BlockedError)) throw error;
    process.stdout.write(`${styled({ text: `STUCK ${pid}, ${plainText(error.description)}`, style: 'red' })}\n`);
  }
}

export function addCommand(program: Command): void {
  withTarget(program.command('top'))
    .description('watch a running process: utilization, delay, phases, the pool and the latest stalls')
    .option('--once', 'print what it is doing, or stuck in, over one interval, and end')
    .option('--interval <time>', 'the time between updates (default: 1s)', waitParser('--interval', 200))
    .option('--stall-threshold <time>', 'the shortest stall to show (default: 50ms)')
    .option('--no-profile', 'do not sample JavaScript stacks')
    .action((pid: number, flags: TopFlags) => (flags.once ? topOnce : top)(pid, flags));
}
