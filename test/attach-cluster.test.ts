import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import autocannon from 'autocannon';
import { expect, onTestFinished, test } from 'vitest';
import { cli, ROOT, start, until } from './support/run';
import { ANSWERS, culpritsOf, expectLeftAlone, portsOf, READY, target } from './support/targets';
import { eventsOf, reportOf } from './support/traces';

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

// As in a cluster that is started with no flags, every process wants the same inspector port.
const clusterWith = (inspectorPort: number) => `process.debugPort = ${inspectorPort};
  const cluster = require('cluster');
  if (cluster.isPrimary) {
    let port;
    const pids = [];
    cluster.on('listening', (worker, address) => {
      port = address.port;
      if (pids.push(worker.process.pid) === 3) say('ready');
    });
    for (let count = 0; count < 3; count++) cluster.fork();
    ${ANSWERS}
  } else {
    let requests = 0;
    const app = require(${JSON.stringify(join(ROOT, 'node_modules/express'))})();
    function renderInvoice() { block(200); }
    app.get('/', (request, response) => { if (++requests % 20 === 0) renderInvoice(); response.send('ok'); });
    app.listen(0, '127.0.0.1');
  }`;

test('finds a fault in an Express cluster under load, with no failed request and no port left open', async () => {
  const app = await target(clusterWith(await freePort()));
  const port = await app.ask('port');
  const load = autocannon({
    url: `http://127.0.0.1:${port}`,
    connections: 6,
    overallRate: 300,
    duration: 100,
    timeout: 60,
  });
  onTestFinished(() => load.stop());
  await once(load, 'response');

  const attach = app.run('attach', '--children');
  await attach.said(/tracing pid \d+, \d+, \d+, \d+ until/);
  await app.ask('void cluster.fork()');
  await until(
    () => reportOf(app.trace).loops.length === 5 && culpritsOf(reportOf(app.trace)).includes('renderInvoice'),
  );
  const { code, stdout, stderr } = await attach.interrupt();
  await once(load, 'response');
  load.stop();
  const result = await load;

  expect(code).toBe(0);
  expect(stderr).not.toContain('left out');
  expect(stdout).toMatch(/in poll: renderInvoice \(app\.cjs:\d+\)/);
  expect(result).toMatchObject({ errors: 0, timeouts: 0, non2xx: 0 });
  expect(result['2xx']).toBeGreaterThan(20);
  const pids = await until(async () => (await app.ask('pids.length === 4')) && app.ask('pids'));
  const { loops } = reportOf(app.trace);
  expect(loops.map(({ pid, ended }) => [pid, ended]).sort()).toEqual(
    [app.pid, ...pids].map((pid) => [pid, 'stop']).sort(),
  );
  await eventsOf(app.trace);
  await expectLeftAlone(app.pid, [port]);
  for (const pid of pids) await expectLeftAlone(pid);
});

test("closes the inspectors that a primary's signal opens in its workers", async () => {
  const app = await target(`const cluster = require('cluster');
    if (cluster.isPrimary) {
      const pids = [];
      cluster.on('message', (worker) => pids.push(worker.process.pid) === 2 && say('ready'));
      cluster.setupPrimary({ inspectPort: 0 });
      cluster.fork(); cluster.fork();
      ${ANSWERS}
    } else process.send('up');`);
  expect((await app.run('attach', '--duration', '100ms').finished).code).toBe(0);
  expect(app.output.stderr.match(/Debugger listening/g).length).toBeGreaterThanOrEqual(3);
  for (const pid of [app.pid, ...(await app.ask('pids'))]) expect(portsOf(pid)).toEqual([]);
});

test('reaches Node below a shell, on its own port, and names a child that it has to leave out', async () => {
  const { cwd, trace } = await target(READY, {
    files: {
      'child.cjs': "process.stdin.on('end', process.exit).resume(); console.log('up', process.pid);",
      'deaf.cjs': "process.on('SIGUSR1', process.exit).off('SIGUSR1', process.exit);",
    },
  });
  const script = 'exec 3<&0; "$0" --inspect-port=0 -r ./deaf.cjs child.cjs <&3 & "$0" --inspect-port=0 child.cjs; wait';
  const shell = start(['-c', script, process.execPath], { command: '/bin/sh', cwd });
  const pids = (await shell.printed(/up (\d+)\nup (\d+)/)).slice(1).map(Number);
  const pid = String(shell.child.pid);

  expect((await cli(['attach', pid], { cwd })).stderr).toMatch(/not a Node process.*pid \d+, \d+, which --children/);
  const { code, stderr } = await cli(['attach', pid, '--children', '--duration', '100ms'], { cwd });
  expect(code).toBe(0);
  const leftOut = Number(/left out: pid (\d+) does not handle SIGUSR1/.exec(stderr)?.[1]);
  expect([leftOut, ...reportOf(trace).loops.map((loop) => loop.pid)].sort()).toEqual(pids.sort());
  await until(() => pids.flatMap(portsOf).length === 0);
  shell.child.stdin.end();
  expect((await shell.finished).code).toBe(0);
});
