import { existsSync, realpathSync, rmSync, statSync } from 'node:fs';
import type { Command } from 'commander';
import { LoopscopeError } from '../errors';
import { formatDuration, MS } from '../units';
import { printNotice, type TargetFlags, whileAttached, withTarget } from './attaching';
import { createTraceFile, printReport, type RecordingFlags, recordingSettings, withRecording } from './recording';

async function attach(pid: number, flags: RecordingFlags & TargetFlags): Promise<void> {
  const { output, duration } = flags;
  const { options } = recordingSettings(flags);
  const isNew = !existsSync(output);
  // The target opens it by name, and its /dev/stdout is not this command's.
  if (!isNew && !statSync(output).isFile())
    throw new LoopscopeError(`cannot write ${output}: it is not a regular file`);
  createTraceFile(output, { keepsContents: true });
  const file = realpathSync(output);
  try {
    const trace = { ...options, file };
    await whileAttached(pid, flags, { trace, notify: printNotice }, async (attachment, { signal }) => {
      const until = duration === undefined ? 'until Ctrl-C' : `for ${formatDuration(duration * MS)}`;
      printNotice(`tracing pid ${attachment.pids.join(', ')} ${until}`);
      await attachment.follow(signal);
      if (!signal.aborted) printNotice(`pid ${pid} has ended`);
    });
  } catch (error) {
    if (isNew && statSync(file, { throwIfNoEntry: false })?.size === 0) rmSync(file);
    throw error;
  }
  printReport(file, output, process.stdout);
}

export function addCommand(program: Command): void {
  withRecording(withTarget(program.command('attach')))
    .description('trace a running process and its workers, print the report, and leave the process as it was')
    .action(attach);
}
