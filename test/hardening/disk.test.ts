// A full device and a pipe that is never read are in harm.test.ts.
import { execFileSync } from 'node:child_process';
import { closeSync, constants, createReadStream, createWriteStream, openSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { expect, test } from 'vitest';
import { evaluate, PRELUDE, project, start } from '../support/run';
import { eventsOf, ofType, reportOf } from '../support/traces';

/** Each batch is 200 marks, of 200 kB in all. */
const MARK = `async function mark(tracer, batches) {
  while (batches--) {
    for (let index = 0; index < 200; index++) tracer.mark(String(index).padEnd(1000, 'x'));
    await new Promise((resolve) => setTimeout(resolve, 12));
  }
} `;

function pipeIn(cwd: string) {
  execFileSync('mkfifo', ['pipe'], { cwd });
  return openSync(join(cwd, 'pipe'), constants.O_RDONLY | constants.O_NONBLOCK);
}

test('a disk that stalls and recovers holds nothing up, and the trace counts what it missed', async () => {
  const cwd = project({
    'main.cjs': `${PRELUDE} ${MARK} const tracer = trace({ file: 'pipe' });
      mark(tracer, 50).then(() => { print('ran on'); process.stdin.resume().on('end', () => tracer.stop()); });`,
  });
  const idleReader = pipeIn(cwd);
  const { child, printed, finished } = start(['main.cjs'], { cwd });
  await printed(/ran on/);
  const copy = join(cwd, 'copy.loopscope');
  const source = createReadStream(join(cwd, 'pipe')).once('data', () => child.stdin?.end());
  await pipeline(source, createWriteStream(copy));
  closeSync(idleReader);
  expect(await finished).toMatchObject({ code: 0, stderr: '' });

  const marks = ofType(await eventsOf(copy), 'mark').length;
  const { damaged, lostEvents } = reportOf(copy);
  expect(damaged).toBe(false);
  expect(marks).toBeLessThan(10_000);
  expect(marks + lostEvents).toBeGreaterThanOrEqual(10_000);
});

test('a file that can grow no more is a warning, and keeps what it has', async () => {
  const cwd = project({
    'main.cjs': `${PRELUDE} ${MARK} mark(trace({ file: 'a.loopscope' }), 30).then(() => print('ran on'));`,
  });
  const limited = ['-c', 'ulimit -f 4000 && exec "$0" main.cjs', process.execPath];
  const { code, stdout, stderr } = await start(limited, { cwd, command: 'sh' }).finished;
  expect({ code, stdout }).toEqual({ code: 0, stdout: '"ran on"\n' });
  expect(stderr).toMatch(/LoopscopeWarning: loopscope: cannot write .*a\.loopscope: file too large/);
  const file = join(cwd, 'a.loopscope');
  expect(ofType(await eventsOf(file), 'mark').length).toBeGreaterThan(0);
  expect(reportOf(file).loops[0].ended).toBe('cut');
});

test.each([
  ['its folder is removed', "fs.rmSync('logs', { recursive: true })"],
  ['it is emptied, as by logrotate', "fs.truncateSync('logs/a.loopscope')"],
])('the program runs on when %s, and stats() says that it is damaged', async (_how, vanish) => {
  const damaged = await evaluate(`${MARK} fs.mkdirSync('logs');
    const tracer = trace({ file: 'logs/a.loopscope' });
    mark(tracer, 10).then(async () => {
      tracer.stats();
      ${vanish};
      await mark(tracer, 2);
      await tracer.stop();
      print(tracer.stats().damaged);
    });`);
  expect(damaged).toBe(true);
});

test('a pipe whose reader goes away is an error event, not SIGPIPE', async () => {
  const message = await evaluate(`${MARK} require('node:child_process').execFileSync('mkfifo', ['pipe']);
    const reader = fs.openSync('pipe', fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
    const tracer = trace({ file: 'pipe' }).on('error', (error) => print(error.message));
    fs.closeSync(reader);
    mark(tracer, 2).then(() => tracer.stop());`);
  expect(message).toMatch(/^cannot write .*pipe: broken pipe/);
});
