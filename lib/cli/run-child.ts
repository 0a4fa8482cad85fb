import { spawn } from 'node:child_process';
import { constants } from 'node:os';
import { isatty } from 'node:tty';
import { describeFailure, LoopscopeError } from '../errors';

export interface Outcome {
  code: number | null;
  signal: NodeJS.Signals | null;
}

const FORWARDED: readonly NodeJS.Signals[] = ['SIGINT', 'SIGQUIT', 'SIGTERM', 'SIGHUP', 'SIGUSR1', 'SIGUSR2'];

/** NODE_OPTIONS with a preload ahead of whatever it has. */
export function withPreload(path: string): string {
  return `--require "${path.replace(/["\\]/g, '\\$&')}" ${process.env.NODE_OPTIONS ?? ''}`.trim();
}

/** Runs a command with our stdio, and passes it our signals. */
export function runChild(
  command: string,
  args: readonly string[],
  variables: NodeJS.ProcessEnv,
  onSpawn?: () => void,
): Promise<Outcome> {
  return new Promise((resolve, reject) => {
    const child = spawn(command, args, { stdio: 'inherit', env: { ...process.env, ...variables } });
    const forward = (signal: NodeJS.Signals): void => {
      // A terminal has sent these to the child already.
      const isFromKeyboard = (signal === 'SIGINT' || signal === 'SIGQUIT') && [0, 1, 2].some(isatty);
      if (!isFromKeyboard) child.kill(signal);
    };
    const signals = FORWARDED.filter((signal) => signal in constants.signals);
    const stopForwarding = (): void => {
      for (const signal of signals) process.off(signal, forward);
    };
    for (const signal of signals) process.on(signal, forward);
    child.on('spawn', () => onSpawn?.());
    child.on('error', (error: NodeJS.ErrnoException) => {
      stopForwarding();
      reject(
        new LoopscopeError(
          `cannot run ${command}: ${error.code === 'ENOENT' ? 'command not found' : describeFailure(error)}`,
        ),
      );
    });
    child.on('exit', (code, signal) => {
      stopForwarding();
      resolve({ code, signal });
    });
  });
}

/** Ends this process as the child ended. */
export function passOn({ code, signal }: Outcome): void {
  process.exitCode = signal ? 128 + constants.signals[signal] : (code ?? 1);
  // Any other signal would leave a core dump of ours, or is one that Node handles.
  if (signal && ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGKILL', 'SIGUSR2'].includes(signal))
    process.on('exit', () => process.kill(process.pid, signal));
}
