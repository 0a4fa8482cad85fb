import { once } from 'node:events';
import { copyFileSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { cli, node, project, record, start, until } from './support/run';
import { built, expectLeftAlone, portsOf, READY, target } from './support/targets';
import { reportOf } from './support/traces';

const { statOf, threadsOf } = built('attach/procfs');

function expectRefusal({ code, stdout, stderr }, message: RegExp) {
  expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
  expect(stderr).toMatch(/^loopscope: .*\n$/);
  expect(stderr).toMatch(message);
}

describe.concurrent('attach refuses', () => {
  test('a pid that is wrong, and keeps the earlier trace', async () => {
    const trace = await record('spin(1)');
    const before = readFileSync(trace);
    const ended = start(['-e', '']);
    await ended.finished;
    expectRefusal(await cli(['attach', String(ended.child.pid), '-o', trace]), /there is no process \d+/);
    expectRefusal(await cli(['attach', 'server.js', '-o', trace]), /"server.js" is not a process id/);
    expect(readFileSync(trace)).toEqual(before);
  });

  test('a program that is not Node, even one of that name, and never signals it', async () => {
    const cwd = project();
    copyFileSync('/bin/sh', join(cwd, 'node'));
    const shell = start(['-c', 'trap "echo signalled" USR1; echo ready; read line; echo done'], {
      command: join(cwd, 'node'),
    });
    await shell.printed(/ready/);
    for (const args of [['attach'], ['top', '--children']])
      expectRefusal(await cli([...args, String(shell.child.pid)], { cwd }), /is not a Node process/);
    shell.child.stdin.end('\n');
    expect((await shell.finished).stdout).toBe('ready\ndone\n');
    expect(existsSync(join(cwd, 'trace.loopscope'))).toBe(false);
  });

  test("another user's process", async () => {
    const app = await target(READY);
    // Only root can start a process as someone else, so the command is the one that seems to be.
    writeFileSync(join(app.cwd, 'other.cjs'), 'const uid = process.geteuid(); process.geteuid = () => uid + 1;');
    const env = { NODE_OPTIONS: '--require ./other.cjs' };
    expectRefusal(await cli(['attach', String(app.pid)], { cwd: app.cwd, env }), /another user \(uid \d+\).*sudo -u/);
    expect(app.output.stderr).toBe('');
  });

  test('bad options, a thread and a stopped process, before it signals', async () => {
    const app = await target(READY);
    expectRefusal(await app.run('attach', '--duration', '30').finished, /--duration: "30" needs a unit/);
    expectRefusal(await app.run('attach', '-o', 'app.cjs').finished, /is not a loopscope trace/);
    expectRefusal(await app.run('attach', '-o', 'no/such.loopscope').finished, /cannot write no\/such/);
    expectRefusal(await app.run('attach', '-o', '/dev/stdout').finished, /not a regular file/);
    const thread = threadsOf(app.pid).find((id) => id !== app.pid);
    expectRefusal(await cli(['top', String(thread)]), new RegExp(`is a thread of process ${app.pid}`));
    app.child.kill('SIGSTOP');
    await until(() => statOf(app.pid).state === 'T');
    expectRefusal(await app.run('attach').finished, /is stopped.*kill -CONT/);
    app.child.kill('SIGCONT');
    expect(await app.ask('1')).toBe(1);
    expect(app.output.stderr).toBe('');
    expect(readdirSync(app.scratch)).toEqual([]);
  });

  test.each([
    [
      'an old Node',
      "Object.defineProperty(process.versions, 'node', { value: '18.20.4' });",
      [],
      /runs Node 18\.20\.4/,
    ],
    ['a Node without addons', '', ['--no-addons'], /cannot be traced: .*addon/],
    ['a Node that SIGUSR1 would kill', "process.on('SIGUSR1', say).off('SIGUSR1', say);", [], /could kill it/],
    ['an inspector that would be public', '', ['--inspect-port=0.0.0.0:0'], /on 0\.0\.0\.0, not on loopback/],
    ['an inspector that it could not close', '', ['--inspect-publish-uid=stderr'], /hides its inspector/],
    ['a SIGUSR1 listener', "process.on('SIGUSR1', say);", [], /timed out.*SIGUSR1 listener.*loopscope\/register/],
  ])('%s', async (_name, source, flags, message) => {
    const app = await target(source + READY, { flags });
    expectRefusal(await app.run('attach', '--timeout', '1m').finished, message);
    await expectLeftAlone(app.pid);
    expect(await app.ask('1')).toBe(1);
    expect(app.output.stdout.split('SIGUSR1').length).toBeLessThanOrEqual(2);
    expect(existsSync(app.trace)).toBe(false);
  });

  test("a port that is another process's, which it never touches", async () => {
    const other = await target(READY, { flags: ['--inspect'] });
    const [port] = portsOf(other.pid);
    const app = await target(READY, { flags: [`--inspect-port=${port}`] });
    expectRefusal(await app.run('attach', '--timeout', '1m').finished, new RegExp(`port ${port} is taken`));
    expect(other.output.stderr).not.toMatch(/attached/);
    await expectLeftAlone(other.pid, [port]);
    await expectLeftAlone(app.pid);
  });

  test('nothing, if the program has moved its inspector off the port that is taken', async () => {
    let visits = 0;
    const holder = createServer(() => visits++).listen(0, '127.0.0.1');
    await once(holder, 'listening');
    const flags = [`--inspect-port=${(holder.address() as AddressInfo).port}`];
    const app = await target(`process.debugPort = 0; process.title = 'shop'; ${READY}`, { flags });
    const { code } = await app.run('attach', '--duration', '100ms').finished;
    holder.close();
    expect({ code, visits, pid: reportOf(app.trace).loops[0].pid }).toEqual({ code: 0, visits: 0, pid: app.pid });
  });
});

test("reads the inspector's address from options in any spelling", async () => {
  const { parseInspectorFlags } = built('attach/target');
  const hosts = fc.constantFrom(undefined, 'localhost', '0.0.0.0', '127.0.0.2', '[::]', '[::1]', 'app1');
  const ports = fc.option(fc.integer({ min: 1024, max: 65535 }), { nil: undefined });
  const names = fc.constantFrom('--inspect=', '--inspect-brk=', '--inspect-port=', '--inspect_port ', '--debug-port ');
  fc.assert(
    fc.property(names, hosts, ports, (name, host, port) => {
      fc.pre(host !== undefined || port !== undefined);
      const words = `node ${name}${[host, port].filter(Boolean).join(':')} app.js 80`.split(' ');
      expect(parseInspectorFlags(words)).toMatchObject({
        host: host?.replace(/[[\]]/g, '') ?? '127.0.0.1',
        port: port ?? 9229,
      });
    }),
    { seed: 5 },
  );
  expect(String(parseInspectorFlags(['node', 'app.js']).port)).toBe(
    (await node(['-p', 'process.debugPort'])).stdout.trim(),
  );
});
