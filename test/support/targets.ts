// Plain programs to attach to, which have never heard of loopscope.
import { mkdirSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { expect } from 'vitest';
import { CLI, project, ROOT, start, until } from './run';

/** A module of the built package. */
export const built = (path: string) => createRequire(import.meta.url)(join(ROOT, 'dist', path));
const { listenersOf } = built('attach/inspector-client');

/** On a program's first line. `block` takes no CPU, so a crowded machine cannot take the blame for it. */
export const HELPERS =
  'const block = Atomics.wait.bind(Atomics, new Int32Array(new SharedArrayBuffer(4)), 0, 0); ' +
  "const say = (text) => process.getBuiltinModule('fs').writeSync(1, text + '\\n'); ";

/** Lets `ask` evaluate code in the program, and keeps it alive until its input closes. */
export const ANSWERS =
  "process.getBuiltinModule('readline').createInterface({ input: process.stdin }).on('line', (line) => " +
  "{ const [id, code] = JSON.parse(line); say(id + '=' + JSON.stringify(eval(code) ?? null)); }); ";

export const READY = `${ANSWERS} say('ready');`;

/** Runs a program that says "ready". Its inspector takes any free port unless `flags` say otherwise. */
export async function target(source: string, { name = 'app.cjs', flags = [], files = {}, env = {} } = {}) {
  const cwd = project({ [name]: HELPERS + source, ...files });
  rmSync(join(cwd, 'node_modules/loopscope'));
  const program = start(['--inspect-port=0', ...flags, name], { cwd, env });
  await program.printed(/ready/);
  const pid = program.child.pid as number;
  const scratch = join(cwd, 'tmp');
  mkdirSync(scratch);
  let questions = 0;
  return {
    ...program,
    pid,
    cwd,
    /** Where the commands keep their temporary files. */
    scratch,
    trace: join(cwd, 'trace.loopscope'),
    async ask(code: string) {
      const id = `answer${++questions}`;
      program.child.stdin?.write(`${JSON.stringify([id, code])}\n`);
      return JSON.parse((await program.printed(new RegExp(`${id}=(.*)\n`)))[1]);
    },
    /** Starts `loopscope COMMAND PID ...`. */
    run(command: string, ...args: string[]) {
      const running = start([CLI, command, String(pid), ...args], { cwd, env: { TMPDIR: scratch } });
      const said = (pattern: RegExp) => until(() => pattern.exec(running.output.stderr));
      const interrupt = () => {
        running.child.kill('SIGINT');
        return running.finished;
      };
      return { ...running, said, interrupt };
    },
  };
}

export const portsOf = (pid: number): number[] => listenersOf(pid).map(({ port }) => port);

export const isTraced = (pid: number): boolean =>
  [...built('attach/procfs').descriptorsOf(pid).values()].some((link) => link.includes('.loopscope'));

export async function expectLeftAlone(pid: number, ports: number[] = []) {
  await until(() => !isTraced(pid) && portsOf(pid).length === ports.length);
  expect(portsOf(pid)).toEqual(ports);
}

export const culpritsOf = (report) => report.findings.map(({ culprit }) => culprit?.function);
