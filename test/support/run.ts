// Runs real programs, and the real command line, in child processes.
import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { afterAll, expect } from 'vitest';

export const ROOT = join(dirname(fileURLToPath(import.meta.url)), '../..');
export const CLI = join(ROOT, 'dist/cli/main.js');
export const TEST_ADDON = join(ROOT, 'out/addons/test_addon.node');
export const SYSTEM_FAULTS = join(ROOT, 'out/addons/system_faults.node');
export const MS = 1e6;

const folders: string[] = [];
const children = new Set<ChildProcess>();
afterAll(() => {
  for (const child of children) child.kill('SIGKILL');
  for (const folder of folders.splice(0)) rmSync(folder, { recursive: true, force: true });
});

/** A folder with these files in it, from which `loopscope` can be required. */
export function project(files: Record<string, string> = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'loopscope-'));
  folders.push(folder);
  mkdirSync(join(folder, 'node_modules'));
  symlinkSync(ROOT, join(folder, 'node_modules/loopscope'));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

/** A condition that throws, as on a trace with no chunk yet, is not true yet. */
export async function until<Value>(condition: () => Value | Promise<Value>, limitMs = 30_000) {
  let cause: unknown;
  for (const deadline = Date.now() + limitMs; Date.now() < deadline; await sleep(20)) {
    try {
      const value = await condition();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
  }
  throw new Error(`never came true: ${condition}`, { cause });
}

/** Starts Node. `env` is added to ours. */
export function start(args: string[], options: SpawnOptions & { command?: string } = {}) {
  const child = spawn(options.command ?? process.execPath, args, {
    ...options,
    env: { ...process.env, NO_COLOR: '1', ...options.env },
  });
  children.add(child);
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name]?.setEncoding('utf8').on('data', (text) => {
      output[name] += text;
    });
  }
  const finished = new Promise<typeof output & { code: number | null; signal: string | null }>((resolve) => {
    child.on('close', (code, signal) => {
      children.delete(child);
      resolve({ ...output, code, signal });
    });
  });
  const printed = (pattern: RegExp) => until(() => pattern.exec(output.stdout));
  return { child, output, finished, printed };
}

export const node = (args: string[], options: SpawnOptions = {}) => start(args, options).finished;
export const cli = (args: string[], options: SpawnOptions = {}) => node([CLI, ...args], options);

/** Put ahead of a test's program, on its first line, so that line numbers are the program's own. */
export const PRELUDE =
  "const { trace, openTrace } = require('loopscope'); const fs = require('node:fs'); " +
  'function spin(ms) { const end = performance.now() + ms; while (performance.now() < end); } ' +
  "const print = (value) => fs.writeSync(1, JSON.stringify(value) + '\\n'); ";

/** Runs a CommonJS program that must succeed, and gives the value that it passed to `print`. */
export async function evaluate(source: string, options: SpawnOptions & { flags?: string[] } = {}) {
  const cwd = options.cwd ?? project();
  writeFileSync(join(String(cwd), 'main.cjs'), PRELUDE + source);
  const { stdout, stderr, code, signal } = await node([...(options.flags ?? []), 'main.cjs'], { ...options, cwd });
  expect({ code, signal, stderr }).toEqual({ code: 0, signal: null, stderr: '' });
  return JSON.parse(stdout);
}

/** Records a CommonJS program with `loopscope record`, and gives the trace's path. */
export async function record(source: string, flags: string[] = [], options: SpawnOptions = {}) {
  const cwd = project({ 'main.cjs': PRELUDE + source });
  const { code, stderr } = await cli(['record', ...flags, '--', process.execPath, 'main.cjs'], { ...options, cwd });
  expect(code, stderr).toBe(0);
  return join(cwd, 'trace.loopscope');
}
