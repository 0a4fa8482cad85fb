// The release tarball, which `npm run release` must have built, and the tools of .ci/steps/package.sh.
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { project, ROOT, start } from './run';

const { version } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
export const TARBALL = join(ROOT, `out/release/loopscope-${version}.tgz`);
export const TOOLS = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'loopscope');

/** Without the variables by which our own npm would steer another. */
const CLEAN = Object.fromEntries(
  Object.keys(process.env)
    .filter((name) => /^npm_(package|lifecycle|config_(local_prefix|ignore_scripts))|^LOOPSCOPE_/.test(name))
    .map((name) => [name, undefined]),
);

/** Runs a command that must succeed, and gives its output. */
export async function succeed(cwd: string, [command, ...args]: string[], env = {}) {
  const { code, stdout, stderr } = await start(args, { command, cwd, env: { ...CLEAN, ...env } }).finished;
  expect(code, `${stdout}${stderr}`).toBe(0);
  return stdout;
}

/** A project with nothing installed, whose app.cjs has a pool task, and a stall in `slow` that is the same on a busy machine. */
export function emptyProject(name = 'app') {
  const parent = project();
  rmSync(join(parent, 'node_modules'), { recursive: true });
  const folder = join(parent, name);
  mkdirSync(folder);
  writeFileSync(join(folder, 'package.json'), '{ "name": "app", "private": true }');
  writeFileSync(
    join(folder, 'app.cjs'),
    `function slow() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 600); }
    setTimeout(slow, 300); require('node:crypto').pbkdf2('a', 'b', 1, 8, 'sha1', () => {});`,
  );
  return folder;
}

/** A PATH with Node, npm and a shell, and no compiler, make or Python. */
export function pathWithoutCompiler() {
  const folder = project();
  const find = (name) =>
    (process.env.PATH ?? '')
      .split(':')
      .map((bin) => join(bin, name))
      .find(existsSync);
  for (const name of ['node', 'npm', 'npx', 'sh']) symlinkSync(find(name), join(folder, name));
  return folder;
}

export async function installed(name?: string) {
  const cwd = emptyProject(name);
  const flags = ['--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund'];
  await succeed(cwd, ['npm', 'install', TARBALL, ...flags], { PATH: pathWithoutCompiler() });
  return cwd;
}

export function nodeOf(major: number) {
  return Number.parseInt(process.versions.node, 10) === major ? process.execPath : join(TOOLS, `node${major}/bin/node`);
}

/** Whether both addons did their work on app.cjs. */
export function expectFullReport(report) {
  expect(report.loops[0].exact).toBe(true);
  expect(report.findings).toContainEqual(
    expect.objectContaining({ phase: 'timers', culprit: expect.objectContaining({ function: 'slow' }) }),
  );
  expect(report.pools[0].tasks['crypto.pbkdf2'].count).toBe(1);
}

/** Records, reports and exports with the installed command. */
export async function expectToWork(cwd: string, node = process.execPath) {
  const loopscope = (...args) => succeed(cwd, ['node_modules/.bin/loopscope', ...args], { PATH: dirname(node) });
  await loopscope('record', '--', node, 'app.cjs');
  expectFullReport(JSON.parse(await loopscope('report', 'trace.loopscope', '--json')));
  for (const [format, file] of [
    ['perfetto', 'out.pftrace'],
    ['speedscope', 'out.json'],
  ]) {
    await loopscope('export', 'trace.loopscope', '--format', format, '-o', file);
    expect(readFileSync(join(cwd, file), 'latin1')).toContain('slow');
  }
}
