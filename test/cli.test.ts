import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { crc32, gzipSync } from 'node:zlib';
import { beforeAll, describe, expect, test } from 'vitest';
import { CLI, cli, MS, PRELUDE, project, record, start, until } from './support/run';
import { eventsOf, ofType, reportOf } from './support/traces';

const NODE = process.execPath;
const traceIn = (cwd: string) => join(cwd, 'trace.loopscope');

describe('record', () => {
  test('passes stdio, arguments and the exit code through, and reports on stderr', async () => {
    const cwd = project({
      'main.cjs':
        'process.stdin.pipe(process.stdout); console.log(process.argv.slice(2).join()); process.exitCode = 7;',
    });
    const { child, finished } = start([CLI, 'record', NODE, 'main.cjs', '-o', '--json'], { cwd });
    child.stdin.end('from stdin');
    expect(await finished).toMatchObject({
      code: 7,
      stdout: '-o,--json\nfrom stdin',
      stderr: expect.stringContaining('Loop of pid'),
    });
  });

  test('puts a cluster, its workers and their threads in one file, on one clock', async () => {
    const file = await record(`const cluster = require('node:cluster');
      const tracer = trace(); tracer.mark(String(process.hrtime.bigint()));
      if (cluster.isPrimary) for (let n = 0; n < 3; n++) cluster.fork();
      else new (require('node:worker_threads').Worker)('', { eval: true }).on('exit', () => process.disconnect());`);
    const { loops, pools } = reportOf(file);
    expect(new Set(loops.map((loop) => loop.pid)).size).toBe(4);
    expect(loops.filter((loop) => loop.threadId === 1)).toHaveLength(3);
    expect(pools).toHaveLength(4);
    const origins = ofType(await eventsOf(file), 'mark').map((mark) =>
      Number(BigInt(mark.name) - BigInt(mark.startNs)),
    );
    expect(origins).toHaveLength(4);
    expect(Math.max(...origins) - Math.min(...origins)).toBeLessThan(50 * MS);
  });

  test('works through npm start, with an existing NODE_OPTIONS, from any folder', async () => {
    const cwd = project({
      'package.json': '{ "scripts": { "start": "cd app && node main.cjs" } }',
      'app/main.cjs': 'console.log("title", process.title, process.pid)',
    });
    const { stdout, code } = await cli(['record', '-o', 'my "trace".loopscope', '--', 'npm', 'start'], {
      cwd,
      env: { NODE_OPTIONS: '--title=kept' },
    });
    const [, pid] = /title kept (\d+)/.exec(stdout);
    expect(code).toBe(0);
    expect(reportOf(join(cwd, 'my "trace".loopscope')).loops).toMatchObject([{ pid: Number(pid) }]);
  });

  test.each(['SIGINT', 'SIGTERM', 'SIGKILL'] as const)(
    'after %s the trace is readable, and says that it was cut',
    async (signal) => {
      const cwd = project({
        'main.cjs': `${PRELUDE} require('node:net').createServer().listen(0, '127.0.0.1'); print(process.pid);`,
      });
      const { child, printed, finished } = start([CLI, 'record', '--', NODE, 'main.cjs'], { cwd });
      const pid = Number((await printed(/\d+/))[0]);
      await until(() => reportOf(traceIn(cwd)).loops[0].handles?.tcp);
      process.kill(signal === 'SIGKILL' ? pid : child.pid, signal);
      const result = await finished;
      expect(result.signal).toBe(signal);
      expect(result.stderr).toMatch(/cut short.*\n.*\n(.*\n)? {2}kept alive at the end by: 1 tcp/);
      expect(reportOf(traceIn(cwd))).toMatchObject({ damaged: false, loops: [{ ended: 'cut' }] });
    },
  );

  test('says so when the command runs no Node', async () => {
    const cwd = project();
    expect(await cli(['record', '--', 'sh', '-c', 'exit 3'], { cwd })).toMatchObject({
      code: 3,
      stderr: expect.stringMatching(/^loopscope: nothing was recorded/),
    });
    expect(existsSync(traceIn(cwd))).toBe(false);
  });
});

describe('report', () => {
  let file: string;
  let bytes: Buffer;
  beforeAll(async () => {
    file = await record(`const tracer = trace(), sleep = require('node:timers/promises').setTimeout;
      const names = { '\\u001b[2Jevil'() { const end = Date.now() + 400; while (Date.now() < end); } };
      (async () => {
        await sleep(300); tracer.mark('warm-up done');
        await sleep(300); setImmediate(Object.values(names)[0]);
        await sleep(700); tracer.mark('load done'); await fs.promises.stat('.'); await sleep(300);
      })();`);
    bytes = readFileSync(file);
  });
  const json = async (...args: string[]) => JSON.parse((await cli(['report', ...args, '--json'])).stdout);

  test('opens with the findings, and keeps names as text', async () => {
    const { stdout, code } = await cli(['report', file]);
    expect(code).toBe(0);
    expect(stdout).toMatch(
      /^\d findings?, worst first\n\n 1\. long-callback in check: \\u001b\[2Jevil \(.*main\.cjs:2\)/,
    );
    expect(stdout).not.toContain('\u001b');
  });

  test("--json has the contract's shape", async () => {
    const figure = expect.any(Number);
    const report = await json(file);
    expect(report).toMatchObject({
      damaged: false,
      lostEvents: 0,
      durationNs: figure,
      loops: [
        {
          threadId: 0,
          iterations: figure,
          utilization: figure,
          ended: 'exit',
          delay: { p50Ns: figure, p99Ns: figure, maxNs: figure },
          phases: { poll: { count: figure, totalNs: figure, p99Ns: figure } },
        },
      ],
      pools: [
        { size: 4, peakQueued: 1, tasks: { 'fs.stat': { count: 1, wait: { p99Ns: figure }, run: { maxNs: figure } } } },
      ],
    });
    expect(report.findings[0]).toMatchObject({
      cause: 'long-callback',
      phase: 'check',
      count: 1,
      advice: expect.stringContaining('evil'),
    });
    expect(Math.abs(Date.parse(report.findings[0].worst.time) - Date.now())).toBeLessThan(120_000);
  });

  test('selects by time and by mark, and keeps a stall whole', async () => {
    const whole = await json(file);
    const { startNs, durationNs } = whole.findings[0].worst;
    const slice = await json(
      file,
      '--from',
      `${(startNs + 250 * MS) / MS} ms`,
      '--to',
      `${(startNs + 300 * MS) / 1e9}s`,
    );
    expect(slice).toMatchObject({ durationNs: 50 * MS, loops: [{ utilization: 1, ended: 'exit' }] });
    expect(slice.findings).toMatchObject([{ maxNs: durationNs, culprit: whole.findings[0].culprit }]);

    const marked = await json(file, '--from', 'warm-up done', '--to', 'load done');
    const [from, to] = ofType(await eventsOf(file), 'mark');
    expect(marked.durationNs).toBe(to.startNs - from.startNs);
    expect(marked.pools[0].tasks).toEqual({});
    const after = await cli(['report', file, '--from', 'load done']);
    expect(after.stdout).not.toContain('evil');
  });

  test('gives what is readable of a cut or damaged file, and says so', async () => {
    const cwd = project();
    const flipped = Buffer.from(bytes);
    flipped[bytes.length - 3] ^= 1;
    const half = bytes.length >> 1;
    const torn = Buffer.concat([bytes.subarray(0, 150), bytes]);
    for (const broken of [
      bytes.subarray(0, -5),
      flipped,
      torn,
      Buffer.concat([bytes.subarray(0, half), Buffer.from('junk'), bytes.subarray(half)]),
    ]) {
      writeFileSync(traceIn(cwd), broken);
      const { stdout, code } = await cli(['report', traceIn(cwd)]);
      expect([code, stdout.split('\n')[0]]).toEqual([
        0,
        'The file is cut short or damaged: this is the part that could be read.',
      ]);
      expect(ofType(await eventsOf(traceIn(cwd)), 'mark').length).toBeGreaterThan(0);
    }
  });

  test('reads traces that were joined with cat, and counts a repeated one once', async () => {
    const joined = await record('setTimeout(() => {}, 1);');
    appendFileSync(joined, Buffer.concat([bytes, bytes]));
    const { loops, findings } = reportOf(joined);
    expect(loops).toHaveLength(2);
    expect(findings[0].count).toBe(1);
    expect((await json(joined, '--pid', String(loops[1].pid))).loops).toMatchObject([{ pid: loops[1].pid }]);
  });

  test('bad usage and bad input get one line that names the cause, and lose nothing', async () => {
    const newer = Buffer.from(bytes);
    newer.writeUInt16LE(2, 4);
    newer.writeUInt32LE(crc32(newer.subarray(0, 92)), 92);
    const cwd = project({ empty: '', 'app.js': 'console.log(1)' });
    for (const [name, content] of Object.entries({
      newer,
      zipped: gzipSync(bytes),
      stub: bytes.subarray(0, 50),
      'trace.loopscope': bytes,
    }))
      writeFileSync(join(cwd, name), content);
    const cases: Array<[string[], string]> = [
      [['report', 'missing'], 'cannot read missing: no such file'],
      [['report', '.'], 'it is a directory'],
      [['report', 'empty'], 'empty is empty'],
      [['report', 'app.js'], 'app.js is not a loopscope trace'],
      [['report', 'newer'], 'newer format (version 2'],
      [['report', 'zipped'], 'gunzip it first'],
      [['report', 'stub'], 'none of it can be read'],
      [['report', file, '--jsn'], "unknown option '--jsn' (Did you mean --json?)"],
      [['report', file, '--from', '2'], '"2" needs a unit'],
      [['report', file, '--from', '1,5s'], 'use a point for decimals'],
      [['report', file, '--from', '1h'], 'past the end'],
      [['report', file, '--from', '1s', '--to', '500ms'], 'the range is empty'],
      [['report', file, '--to', 'warmup'], 'its marks include "warm-up done"'],
      [['report', file, '--pid', '1'], 'has no process 1'],
      [['reprot'], 'Did you mean report?'],
      [['record'], 'needs a command'],
      [['record', '--', 'no-such-program'], 'command not found'],
      [['record', 'app.js'], 'loopscope record -- node app.js'],
      [['record', '-o', 'no/folder/x', '--', NODE, 'app.js'], 'cannot write no/folder/x'],
      [['record', '-o', 'app.js', '--', NODE, 'app.js'], 'app.js exists and is not a loopscope trace'],
      [['record', '--stall-threshold', '50', '--', NODE, 'app.js'], '--stall-threshold: "50" needs a unit'],
    ];
    for (const [args, message] of cases) {
      const { code, stdout, stderr } = await cli(args, { cwd });
      expect({ code, stdout, stderr }, args.join(' ')).toEqual({
        code: 2,
        stdout: '',
        stderr: expect.stringMatching(/^loopscope: .*\n$/),
      });
      expect(stderr).toContain(message);
    }
    expect(readFileSync(join(cwd, 'app.js'), 'utf8')).toBe('console.log(1)');
    expect(readFileSync(traceIn(cwd)).equals(bytes)).toBe(true);
  });
});
