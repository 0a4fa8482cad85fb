// The recipe in docs/staging.md, with the namespaces that a container has. `nsenter` is what `docker exec` does.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CLI, project, start } from '../support/run';
import { culpritsOf, HELPERS, portsOf } from '../support/targets';
import { reportOf } from '../support/traces';

const SERVICE = `${HELPERS} setInterval(function exportOrders() { block(150); }, 300); say('ready');`;

test.each([
  ['is pid 1', 'exec "$0" app.cjs'],
  ['runs below a shell', '"$0" app.cjs; exit'],
])('a service that %s is traced from inside its container, and not from the host', async (_name, command) => {
  const cwd = project({ 'app.cjs': SERVICE });
  const namespaces = ['--map-root-user', '--pid', '--net', '--mount-proc', '--kill-child'];
  const container = start([...namespaces, 'sh', '-c', `ip link set lo up; ${command}`, process.execPath], {
    command: 'unshare',
    cwd,
  });
  await container.printed(/ready/);
  const { pid } = container.child;
  const init = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').trim();
  const entering = ['--target', init, '--user', '--preserve-credentials', '--pid', '--net', '--mount', '--wd'];
  const exec = (...args: string[]) =>
    start([...entering, process.execPath, CLI, ...args], { command: 'nsenter' }).finished;

  const fromHost = await start([CLI, 'attach', init, '--children', '--duration', '1s'], { cwd }).finished;
  expect(fromHost).toMatchObject({ code: 2, stderr: expect.stringContaining('container') });

  const attached = await exec('attach', '1', '--children', '--duration', '1.5s', '-o', 'before.loopscope');
  expect(attached.code, attached.stderr).toBe(0);
  expect(culpritsOf(reportOf(join(cwd, 'before.loopscope')))).toContain('exportOrders');
  expect((await exec('top', '1', '--children', '--duration', '2s')).stdout).toContain('exportOrders');
  expect(portsOf(Number(init))).toEqual([]);
  expect(container.child.exitCode).toBeNull();
  container.child.kill('SIGKILL');
});
