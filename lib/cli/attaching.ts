// What `attach` and `top` have in common.
import type { Command } from 'commander';
import type { Attachment, AttachOptions } from '../attach/attachment';
import { LoopscopeError } from '../errors';
import { plainText } from '../report/terminal';
import { formatDuration, MS, parseDuration } from '../units';
import { parsePid } from './arguments';

const ENDING_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
/** The longest that a timer can wait is a little more. */
const MAX_WAIT_MS = 24 * 24 * 3_600_000;

/** A parser for a flag whose value is a time to wait, in milliseconds. */
export function waitParser(flag: string, leastMs: number): (text: string) => number {
  return (text) => {
    const ms = parseDuration(text, flag) / MS;
    if (ms >= leastMs && ms <= MAX_WAIT_MS) return ms;
    throw new LoopscopeError(`${flag}: "${text}" is not between ${formatDuration(leastMs * MS)} and 24 days`);
  };
}

export function withTarget(command: Command): Command {
  return command
    .argument('<pid>', 'a running Node process', parsePid)
    .option('--children', 'also every Node process below it, such as the workers of a cluster')
    .option('--duration <time>', 'end after this long (default: at Ctrl-C)', waitParser('--duration', 1))
    .option(
      '--timeout <time>',
      'how long to wait for a process that is inside a native call (default: 10s)',
      waitParser('--timeout', 100),
    );
}

export interface TargetFlags {
  children?: boolean;
  /** These two are in milliseconds. */
  duration?: number;
  timeout?: number;
}

export function printNotice(message: string): void {
  process.stderr.write(`loopscope: ${plainText(message)}\n`);
}

/**
 * Attaches, runs `use` and detaches. The controller that `use` gets is aborted by Ctrl-C or the end of
 * `--duration`. A second Ctrl-C ends this command at once, which the target survives.
 */
export async function whileAttached(
  pid: number,
  { children = false, duration, timeout = 10_000 }: TargetFlags,
  options: Pick<AttachOptions, 'trace' | 'notify'>,
  use: (attachment: Attachment, ending: AbortController) => Promise<void>,
): Promise<void> {
  const { Attachment } = require('../attach/attachment') as typeof import('../attach/attachment');
  const ending = new AbortController();
  const end = (): void => ending.abort(new LoopscopeError('interrupted before tracing had begun'));
  const attachment = new Attachment(pid, { ...options, children, timeoutMs: timeout, signal: ending.signal });
  // A launcher such as npx passes on the Ctrl-C that the terminal has sent here too.
  let interruptedAtMs: number | undefined;
  const onSignal = (): void => {
    interruptedAtMs ??= performance.now();
    if (performance.now() - interruptedAtMs > 500) process.exit(130);
    end();
  };
  for (const signal of ENDING_SIGNALS) process.on(signal, onSignal);
  let timer: NodeJS.Timeout | undefined;
  try {
    await attachment.start();
    if (duration !== undefined) timer = setTimeout(end, duration);
    await use(attachment, ending);
  } finally {
    clearTimeout(timer);
    await attachment.dispose();
    for (const signal of ENDING_SIGNALS) process.off(signal, onSignal);
  }
}
