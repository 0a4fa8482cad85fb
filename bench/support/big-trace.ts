import { execFileSync } from 'node:child_process';
import { mkdirSync, renameSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';

const ROOT = join(__dirname, '../..');
const WORKLOAD = join(__dirname, 'mixed-workload.cjs');
const ADDON = join(ROOT, `prebuilds/${process.platform}-${process.arch}/loopscope.node`);

const modifiedAt = (path: string): number => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

/**
 * The path of a real trace of about `events` phases and tasks, with samples, GC pauses and five stalls.
 * It is recorded once, and again when the addon or the workload changes.
 */
export function bigTrace(events: number): string {
  const folder = join(ROOT, 'out/traces');
  const path = join(folder, `mixed-${events}.loopscope`);
  if (modifiedAt(path) > Math.max(modifiedAt(WORKLOAD), modifiedAt(ADDON))) return path;

  mkdirSync(folder, { recursive: true });
  const unfinished = `${path}.${process.pid}`;
  const record = [join(ROOT, 'dist/cli/main.js'), 'record', '-o', unfinished, '--max-size', '100GB', '--'];
  try {
    execFileSync(process.execPath, [...record, process.execPath, WORKLOAD, String(events)], { stdio: 'pipe' });
    renameSync(unfinished, path);
  } finally {
    rmSync(unfinished, { force: true });
  }
  return path;
}
