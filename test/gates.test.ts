import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { chunksIn, HEADER_BYTES } from '../lib/format/chunk';
import { matchFindings } from '../lib/gates/match-findings';
import { cli, MS, node, PRELUDE, project, record, start, until } from './support/run';
import { reportOf } from './support/traces';

async function check(file, ...flags) {
  const { stdout, stderr, code } = await cli(['check', file, '--json', ...flags]);
  expect(stderr).toBe('');
  const { passed, budgets } = JSON.parse(stdout);
  expect(code).toBe(passed ? 0 : 1);
  return { passed, budgets, verdicts: budgets.map((budget) => budget.verdict) };
}

/** Runs a program that records itself, with these options. */
async function traced(options: string, source: string) {
  const cwd = project({
    'main.cjs': `${PRELUDE} const tracer = trace({ file: 't.loopscope', ${options} }); ${source}`,
  });
  await node(['main.cjs'], { cwd });
  return join(cwd, 't.loopscope');
}

function copyOf(bytes: Buffer) {
  const file = join(project(), 'copy.loopscope');
  writeFileSync(file, bytes);
  return file;
}

describe('check', () => {
  let file: string;
  beforeAll(async () => {
    file = await traced(
      '',
      `function slow() { spin(300); }
      setTimeout(slow, 100);
      setTimeout(() => { for (let i = 0; i < 12; i++) require('node:crypto').pbkdf2('a', 'b', 1e5, 32, 'sha256', () => {}); }, 500);
      process.once('beforeExit', () => setTimeout(() => { tracer.mark('calm'); setTimeout(() => {}, 400); }, 100));`,
    );
  });

  test('passes within its budgets', async () => {
    const flags = ['--max-stall', '1m', '--max-delay-p99', '60 s', '--max-utilization', '99%', '--max-pool-wait', '1m'];
    expect((await check(file, ...flags)).verdicts).toEqual(['met', 'met', 'met', 'met']);
  });

  test('breaks each budget on its own figure, and names the cause', async () => {
    const { budgets, verdicts } = await check(
      file,
      ...['--max-stall=250ms', '--max-delay-p99=0.25s', '--max-utilization=0.01', '--max-pool-wait-p99=1ms'],
      '--max-delay-p50=1m',
    );
    expect(verdicts).toEqual(['broken', 'broken', 'broken', 'broken', 'met']);
    expect(budgets[0]).toMatchObject({ name: 'stall', limit: 250 * MS, value: reportOf(file).loops[0].delay.maxNs });
    expect(budgets[0].reason).toMatch(/in timers/);
    const { stdout, code } = await cli(['check', file, '--max-stall', '100 ms']);
    expect(stdout).toMatch(/^broken +longest stall: .* main thread \(budget 100 ms\).*\n\nFailed: 0 of 1 budget met/);
    expect(code).toBe(1);
  });

  test('takes a range', async () => {
    const { budgets } = await check(file, '--from', 'calm', '--max-stall', '1m', '--max-pool-wait', '1ms');
    expect(budgets[0].value).toBe(reportOf(file, { from: 'calm' }).loops[0].delay.maxNs);
    expect(budgets[1]).toMatchObject({ verdict: 'met', value: 0 });
  });

  test.each([
    [[], /needs a budget/],
    [['--max-stall', '100'], /--max-stall: "100" needs a unit \(ns, us, ms, s/],
    [['--max-stall', '1,5s'], /use a point/],
    [['--max-utilization', '80'], /not a share such as 80% or 0.8/],
    [['--max-stal', '1s'], /Did you mean --max-stall/],
  ])('refuses %j', async (flags, message) => {
    const { code, stdout, stderr } = await cli(['check', file, ...flags]);
    expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
    expect(stderr).toMatch(/^loopscope: .*\n$/);
    expect(stderr).toMatch(message);
  });

  test('does not pass a damaged trace, or one that lacks a chunk or its beginning', async () => {
    const bytes = readFileSync(file);
    const chunks = [...chunksIn(bytes)].map(({ header, payload }) => {
      const at = payload.byteOffset - bytes.byteOffset;
      return { header, bytes: bytes.subarray(at - HEADER_BYTES, at + payload.length) };
    });
    const without = (unwanted) =>
      Buffer.concat(chunks.filter(({ header }) => header.isPool || !unwanted(header)).map((chunk) => chunk.bytes));
    for (const [copy, reason] of [
      [bytes.subarray(0, -5), /damaged/],
      [without((header) => header.sequence === 2), /lacks \d+ event/],
      [without((header) => header.eventsBefore === 0), /lacks the beginning/],
    ] as const) {
      const { budgets, verdicts } = await check(copyOf(copy), '--max-stall', '1m', '--max-pool-wait', '1m');
      expect(verdicts).toEqual(['unknown', 'unknown']);
      expect(budgets[0].reason).toMatch(reason);
    }
  });

  test('does not pass a recording that stopped at its size limit', async () => {
    const source = 'let left = 2e5; (function turn() { if (left--) setImmediate(turn); })();';
    const { budgets } = await check(await traced('maxFileMegabytes: 0.3', source), '--max-stall', '1m');
    expect(budgets[0]).toMatchObject({ verdict: 'unknown', reason: expect.stringMatching(/size limit/) });
  });

  test('does not pass a pool that was not traced', async () => {
    const portable = await traced('portable: true', 'setTimeout(() => {}, 50);');
    const { verdicts, budgets } = await check(portable, '--max-stall', '1m', '--max-pool-wait', '1m');
    expect(verdicts).toEqual(['met', 'unknown']);
    expect(budgets[1]).not.toHaveProperty('value');
  });

  test('leaves out start-up', async () => {
    const slowStart = await traced('', 'spin(900); setTimeout(() => {}, 50);');
    expect((await check(slowStart, '--max-stall', '850ms')).passed).toBe(true);
    const { budgets } = await check(slowStart, '--to', '500ms', '--max-utilization', '50%');
    expect(budgets[0]).toMatchObject({ verdict: 'unknown', reason: 'the trace has nothing but start-up' });
  });

  test('a hang at the end of a cut trace breaks any stall budget, and a killed idle server does not', async () => {
    const kill = async (source, isReady) => {
      const cwd = project({ 'main.cjs': `${PRELUDE} trace({ file: 't.loopscope' }); print('on'); ${source}` });
      const program = start(['main.cjs'], { cwd });
      await program.printed(/on/);
      await until(() => isReady(join(cwd, 't.loopscope')));
      program.child.kill('SIGKILL');
      await program.finished;
      return check(join(cwd, 't.loopscope'), '--max-stall', '1h');
    };
    const lasts = (ms) => (path) => readFileSync(path).length > 0 && reportOf(path).durationNs > ms * MS;
    const hung = await kill('setTimeout(function forever() { for (;;); }, 50);', lasts(1000));
    expect(hung.budgets[0]).toMatchObject({ verdict: 'broken', reason: expect.stringMatching(/ends inside a stall/) });
    expect((await kill('setInterval(() => {}, 1e6);', lasts(900))).passed).toBe(true);
  });
});

describe('diff', () => {
  // They block and do not compute, so that a busy machine does not change their cause.
  const block = (ms: number) => `Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ${ms});`;
  const program = (top: string, own: string, ms: number) =>
    `${top} function kept() { ${block(300)} setTimeout(${own}, 200); } function ${own}() { ${block(ms)} }
    setTimeout(kept, 200);`;
  let before: string;
  let after: string;
  beforeAll(async () => {
    before = await record(program('', 'fixed', 300));
    after = await record(program('\n\n\n', 'added', 1200));
  });

  test('tells what came, went and stayed, though folders and lines differ', async () => {
    const { stdout, code } = await cli(['diff', before, after, '--json']);
    const { findings, figures } = JSON.parse(stdout);
    const names = (list) => list.map((finding) => finding.culprit?.function);
    expect(code).toBe(0);
    expect(names(findings.came)).toContain('added');
    expect(names(findings.went)).toContain('fixed');
    expect(names(findings.stayed.map((pair) => pair.after))).toContain('kept');
    expect(figures.find((figure) => figure.name === 'stall')).toMatchObject({ change: 'worse', unit: 'ns' });
    const text = (await cli(['diff', after, before])).stdout;
    expect(text).toMatch(/Findings that went[\s\S]*added/);
    expect(text).toMatch(/longest stall .* better/);
  });

  test('finds nothing between a trace and itself, and compares two parts of one', async () => {
    const same = JSON.parse((await cli(['diff', before, before, '--json'])).stdout);
    expect(new Set(same.figures.map((figure) => figure.change))).toEqual(new Set(['same']));
    expect(same.findings).toMatchObject({ came: [], went: [] });
    const split = `${reportOf(after).findings[0].worst.startNs - 1}ns`;
    const parts = JSON.parse(
      (await cli(['diff', after, after, '--to', split, '--after-from', split, '--json'])).stdout,
    );
    expect(parts.findings.came.map((finding) => finding.culprit?.function)).toContain('added');
  });

  test('shows an unmeasured pool as unknown', async () => {
    const portable = await traced('portable: true', 'setTimeout(() => {}, 50);');
    const { stdout } = await cli(['diff', before, portable]);
    expect(stdout).toMatch(/longest pool wait .* unknown +unknown/);
    expect(stdout).toMatch(/after: the pool of pid \d+ could not be traced/);
  });

  test('pairs each finding once, and with itself after a move to another folder', () => {
    const finding = fc.record({
      cause: fc.constantFrom('gc', 'sync-io'),
      culprit: fc.record({
        function: fc.constantFrom('a', '(anonymous)'),
        file: fc.constantFrom('x/index.js', 'y/index.js', 'node_modules/p/index.js', 'node_modules/q/index.js'),
        line: fc.integer({ min: 1, max: 3 }),
      }),
    });
    const under = (folder, findings) =>
      findings.map((one) => ({ ...one, culprit: { ...one.culprit, file: `${folder}/${one.culprit.file}` } }));
    const list = fc.uniqueArray(finding, { selector: (one) => JSON.stringify(one) });
    const property = fc.property(list, list, (left, right) => {
      const moved = matchFindings(under('/v1', left), under('/v2', left));
      expect(moved.stayed.map((pair) => pair.before)).toEqual(under('/v1', left));
      const { came, went, stayed } = matchFindings(under('/v1', left), under('/v2', right));
      expect([went.length + stayed.length, came.length + stayed.length]).toEqual([left.length, right.length]);
    });
    fc.assert(property, { seed: 5 });
  });
});
