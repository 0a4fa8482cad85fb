import { execFileSync } from 'node:child_process';
import {
  existsSync,
  linkSync,
  lstatSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import { afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { runWithProgress } from '../lib/cli/progress';
import { BUSY_PROGRAM, busyByPhase, exported, sum, totalsBy, VARIED_PROGRAM } from './support/export-checks';
import { CLI, cli, evaluate, MS, node, PRELUDE, project, record, start, until } from './support/run';
import { eventsOf, loopscope, ofType } from './support/traces';

let varied: string;
let busy: string;
let events = [];

beforeAll(async () => {
  [varied, busy] = await Promise.all([record(VARIED_PROGRAM), record(BUSY_PROGRAM)]);
  events = await eventsOf(varied);
});

const linesOf = (path: string) => readFileSync(path, 'utf8').trimEnd().split('\n');
const chromeEvents = (path: string) => JSON.parse(readFileSync(path, 'utf8')).traceEvents;
const foldedStacks = (path: string) =>
  linesOf(path).map((line) => ({ frames: line.replace(/ \d+$/, '').split(';'), ns: Number(line.split(' ').at(-1)) }));
const foldedByPhase = (path: string) =>
  totalsBy(
    foldedStacks(path),
    ({ frames }) => frames[0],
    ({ ns }) => ns,
  );

describe('contents', () => {
  test('ndjson has the events of openTrace, for a selection too', async () => {
    expect(linesOf((await exported(varied, 'ndjson')).path).map((line) => JSON.parse(line))).toEqual(events);
    const { path } = await exported(varied, 'ndjson', '--from', 'begin', '--to', 'CpuProfile');
    expect(linesOf(path).map((line) => JSON.parse(line))).toEqual(
      await eventsOf(varied, { from: 'begin', to: 'CpuProfile' }),
    );
  });

  test('folded stacks start at the phase, add up to its busy time, and keep names on one line', async () => {
    const { path } = await exported(varied, 'folded');
    expect(foldedByPhase(path)).toEqual(busyByPhase(events));
    const rendering = foldedStacks(path).filter(({ frames }) =>
      frames.some((frame) => frame.startsWith('renderPage (')),
    );
    expect(new Set(rendering.map(({ frames }) => frames[0]))).toEqual(new Set(['timers']));
    expect(sum(rendering.map(({ ns }) => ns))).toBeGreaterThan(50 * MS);
    expect(readFileSync(path, 'utf8')).toContain(';Layout,"</script>\\u000a\\u001b[31m é 😀 (');
  });

  test('without samples, a flame graph has the time in each phase', async () => {
    const trace = await record('setTimeout(spin, 1, 30); setImmediate(spin, 10);', ['--no-profile']);
    const { path, stderr } = await exported(trace, 'folded');
    expect(foldedByPhase(path)).toEqual(busyByPhase(await eventsOf(trace)));
    expect(stderr).toContain('no stack samples');
  });

  test('a trace that is too large is thinned, keeps its stall whole, and says what was left out', async () => {
    const [whole, thin] = [
      await exported(busy, 'chrome', '--no-thin'),
      await exported(busy, 'chrome', '--max-slices', '5k'),
    ];
    expect(whole.stderr).not.toContain('thinned');
    const [all, kept] = [whole, thin].map(({ path }) => chromeEvents(path));
    expect(all.length).toBeGreaterThan(40_000);
    expect(kept.length).toBeLessThan(5000);

    const count = (list, category) => list.filter(({ cat }) => cat === category).length;
    for (const [category, field, noun] of [
      ['phase', 'phases', 'quiet phases'],
      ['task', 'tasks', 'pool tasks'],
    ]) {
      const merged = sum(kept.map(({ args }) => args[field] ?? 0));
      expect(count(kept, category) + merged).toBe(count(all, category));
      expect(thin.stderr).toContain(`merged ${merged.toLocaleString('en-US')} ${noun}`);
    }
    const render = all.find(({ name }) => name.startsWith('renderPage'));
    const stall = all.find(({ cat, ts, dur }) => cat === 'stall' && ts <= render.ts && ts + dur > render.ts);
    const within = ({ tid, ts, dur }) =>
      [render.tid, stall.tid].includes(tid) && ts >= stall.ts && ts + dur <= stall.ts + stall.dur;
    expect(kept.filter(within)).toEqual(all.filter(within));
    const peak = (list) => list.reduce((most, { args }) => Math.max(most, args['queued tasks'] ?? 0), 0);
    expect(peak(kept)).toBe(peak(all));
  });

  test('a killed process still shows the tasks that it left queued', async () => {
    const job = "require('node:crypto').pbkdf2('a', 'b', 2e9, 32, 'sha256', () => {})";
    const cwd = project({
      'main.cjs': `${PRELUDE} trace({ file: 't.loopscope' }); for (let i = 0; i < 4; i++) ${job};`,
    });
    const { child, finished } = start(['main.cjs'], { cwd, env: { UV_THREADPOOL_SIZE: '1' } });
    const trace = join(cwd, 't.loopscope');
    await until(
      async () =>
        statSync(trace, { throwIfNoEntry: false })?.size && (await eventsOf(trace)).some((event) => event.unfinished),
    );
    child.kill('SIGKILL');
    await finished;
    const all = chromeEvents((await exported(trace, 'chrome')).path).sort((left, right) => left.ts - right.ts);
    const last = (name) => all.findLast(({ args }) => name in args).args[name];
    expect([last('queued tasks'), last('running tasks'), last('unfinished')]).toEqual([3, 1, true]);
  });

  test('a damaged trace gives what is readable, and says so', async () => {
    const bytes = readFileSync(varied);
    const damaged = join(project(), 'damaged.loopscope');
    writeFileSync(damaged, bytes.fill(0xff, bytes.length >> 1, (bytes.length >> 1) + 8).subarray(0, -9));
    const { path, stderr } = await exported(damaged, 'chrome');
    expect(stderr).toContain('damaged');
    expect(chromeEvents(path).filter(({ cat }) => cat === 'phase')).toHaveLength(
      ofType(await eventsOf(damaged), 'phase').length,
    );
  });
});

describe('the command', () => {
  test('takes the format from the name, or the name from the format', async () => {
    const cwd = project();
    expect((await cli(['export', varied, '-o', 'A.Speedscope.json'], { cwd })).code).toBe(0);
    expect(JSON.parse(readFileSync(join(cwd, 'A.Speedscope.json'), 'utf8')).exporter).toBe('loopscope');
    expect((await cli(['export', varied, '--format', ' Perfetto'], { cwd })).stderr).toContain('Wrote trace.pftrace');
    expect(statSync(join(cwd, 'trace.pftrace')).mode & 0o777).toBe(0o600);
  });

  test('-o - writes only the export to stdout, and stops quietly when its reader does', async () => {
    const { stdout, stderr } = await cli(['export', varied, '-f', 'folded', '-o', '-']);
    expect([stdout, stderr]).toEqual([readFileSync((await exported(varied, 'folded')).path, 'utf8'), '']);
    const { child, finished, printed } = start([CLI, 'export', busy, '-f', 'ndjson', '-o', '-']);
    await printed(/phase/);
    child.stdout.destroy();
    expect(await finished).toMatchObject({ code: 0, stderr: '' });
  });

  test.each([
    [['-f', 'perfeto'], 'did you mean "perfetto"'],
    [['-o', 'out.txt'], 'choose a format'],
    [['-f', 'chrome', '-o', 'no/folder/out'], 'cannot write no/folder/out: no such file'],
    [['-f', 'chrome', '-o', 'node_modules'], 'cannot write node_modules: illegal operation on a directory'],
    [['-f', 'chrome', '-o', 'link'], 'is the input'],
    [['-f', 'chrome', '-o', 'other.loopscope'], 'is a loopscope trace'],
    [['-o', 'good.json', '--max-slices', 'many'], 'not a count'],
    [['-o', 'good.json', '--max-slices', '5'], 'at least 1000'],
    [['-o', 'good.json', '--from', 'nowhere'], 'nor a mark'],
    [['-o', 'good.json', '--pid', '1'], 'has no process 1'],
  ])('%j gets one line, and changes nothing', async (flags, message) => {
    const cwd = project({ 'good.json': 'earlier' });
    linkSync(varied, join(cwd, 'link'));
    writeFileSync(join(cwd, 'other.loopscope'), readFileSync(varied));
    const snapshot = () => readdirSync(cwd).map((name) => [name, statSync(join(cwd, name)).size]);
    const before = snapshot();
    const { code, stderr } = await cli(['export', varied, ...flags], { cwd });
    expect([code, stderr.trimEnd().split('\n')]).toEqual([2, [expect.stringContaining(message)]]);
    expect(snapshot()).toEqual(before);
  });

  test('a write that fails leaves the earlier output', async () => {
    const cwd = project({ 'good.json': 'earlier' });
    const limited = [
      '-c',
      'trap "" XFSZ; ulimit -f 64; exec "$@"',
      'sh',
      process.execPath,
      CLI,
      'export',
      busy,
      '-o',
      'good.json',
    ];
    const { code, stderr } = await start(limited, { command: 'sh', cwd }).finished;
    expect([code, stderr]).toEqual([2, 'loopscope: cannot write good.json: file too large (EFBIG)\n']);
    expect([readdirSync(cwd), readFileSync(join(cwd, 'good.json'), 'utf8')]).toEqual([
      ['good.json', 'node_modules'],
      'earlier',
    ]);
  });

  test('Ctrl-C leaves no unfinished file', async () => {
    const cwd = project({
      'interrupt.cjs':
        "require('node:fs').watch('.').unref().once('change', () => process.kill(process.pid, 'SIGINT'))",
    });
    const { signal } = await node(['--require', './interrupt.cjs', CLI, 'export', busy, '-o', 'out.ndjson'], { cwd });
    expect([signal, readdirSync(cwd)]).toEqual(['SIGINT', ['interrupt.cjs', 'node_modules']]);
  });

  test('a link and a pipe stay what they are', async () => {
    const cwd = project({ 'real.folded': 'earlier' });
    symlinkSync('real.folded', join(cwd, 'link.folded'));
    execFileSync('mkfifo', [join(cwd, 'pipe.folded')]);
    const reader = start(['pipe.folded'], { command: 'cat', cwd });
    for (const name of ['link.folded', 'pipe.folded']) await cli(['export', varied, '-o', name], { cwd });
    expect((await reader.finished).stdout).toBe(readFileSync(join(cwd, 'real.folded'), 'utf8'));
    expect(lstatSync(join(cwd, 'link.folded')).isSymbolicLink() && lstatSync(join(cwd, 'pipe.folded')).isFIFO()).toBe(
      true,
    );
  });
});

describe('exportTrace()', () => {
  test('writes to a stream, leaves it open, and reports progress in order', async () => {
    const output = new PassThrough();
    const written = text(output);
    const shares = [];
    const result = await loopscope.exportTrace(busy, {
      format: 'speedscope',
      output,
      maxSlices: 2000,
      onProgress: (share) => shares.push(share),
    });
    expect(output.writableEnded).toBe(false);
    output.end();
    expect(JSON.parse(await written).profiles.map(({ type }) => type)).toEqual(['sampled', 'evented']);
    expect(result).toMatchObject({
      format: 'speedscope',
      damaged: false,
      notes: expect.arrayContaining([expect.stringContaining('thinned')]),
    });
    expect(shares).toEqual(shares.toSorted((left, right) => left - right));
    expect(shares.at(-1)).toBeCloseTo(1);
  });

  test('rejects a misspelt option, and stops when aborted', async () => {
    const output = join(dirname(busy), 'never.json');
    await expect(loopscope.exportTrace(busy, { output, fromat: 'chrome' } as never)).rejects.toThrow(
      'unknown option "fromat"',
    );
    const stop = new AbortController();
    await expect(
      loopscope.exportTrace(busy, { output, signal: stop.signal, onProgress: () => stop.abort() }),
    ).rejects.toThrow(/abort/);
    expect(existsSync(output)).toBe(false);
  });

  test('is not loaded with the package', async () => {
    expect(await evaluate('print(Object.keys(require.cache).filter((path) => /dist.export.|pbf/.test(path)))')).toEqual(
      [],
    );
  });
});

describe('progress', () => {
  afterEach(() => vi.unstubAllEnvs());

  test.each([
    [true, '\r\x1b[KReading 50%\r\x1b[K'],
    [false, ''],
  ])('on a terminal (%s), long work shows a line and erases it', (isTTY, expected) => {
    vi.stubEnv('TERM', 'xterm');
    let shown = '';
    const clock = vi.spyOn(performance, 'now').mockReturnValue(0);
    function* steps() {
      yield 0.1;
      clock.mockReturnValue(1000);
      yield* [0.5, 0.6];
    }
    const write = (part: string) => {
      shown += part;
    };
    runWithProgress('Reading', steps(), { isTTY, write } as never);
    clock.mockRestore();
    expect(shown).toBe(expected);
  });
});
