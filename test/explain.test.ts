import { copyFileSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { LineLabeller } from '../lib/explain/labels';
import { fromMark, MAX_ENTRIES, shorten, toMark } from '../lib/explain/marks';
import { CLI, cli, node, project, ROOT, start } from './support/run';

const built = (path: string) => createRequire(import.meta.url)(join(ROOT, 'dist', path));
const storyOf = (file: string) =>
  built('explain/story').readStory(new (built('analysis/trace-reader').TraceReader)(file));
const puzzle = (name: string) => join(ROOT, 'examples/puzzles', name);

function rowsOf(output: string) {
  return [...output.matchAll(/^ +(\d+) {2}(\w+) +(sync {4}|nextTick|promise ) {2}(.*)$/gm)].map(
    ([, iteration, phase, queue, text]) => ({
      iteration: Number(iteration),
      phase,
      queue: queue.trim(),
      text,
    }),
  );
}

async function explain(args: string[], options = {}) {
  const result = await cli(['explain', ...args], options);
  const rows = rowsOf(result.stdout);
  return { ...result, rows, labels: rows.map(({ phase, queue, text }) => `${phase} ${queue} ${text}`) };
}

describe('the classic puzzles', () => {
  test('in CommonJS, nextTick comes before promises', async () => {
    const { labels, rows, stderr } = await explain([puzzle('ticks-and-promises.cjs')]);
    expect(labels).toEqual([
      'script sync start',
      'script sync end',
      'script nextTick nextTick',
      'script promise promise',
    ]);
    expect(rows.map((row) => row.iteration)).toEqual([0, 0, 0, 0]);
    expect(stderr).toContain('the nextTick queue and then the promise queue');
  });

  test('in an ES module, the top level is sync and promises come first', async () => {
    const { rows, stderr } = await explain([puzzle('ticks-and-promises.mjs')]);
    expect(rows.map(({ queue, text }) => `${queue} ${text}`)).toEqual([
      'sync start',
      'sync end',
      'promise promise',
      'nextTick nextTick',
    ]);
    expect(stderr).toContain('promises come before nextTick');
  });

  test('at top level the timer and the immediate race, and it says so', async () => {
    const { labels, stderr } = await explain([puzzle('timeout-or-immediate.cjs')]);
    expect(labels.toSorted()).toEqual(['check sync immediate', 'timers sync timeout']);
    expect(stderr).toContain('races with setImmediate');
  });

  test('inside I/O the immediate comes first, in the same iteration', async () => {
    const { labels, rows, stderr } = await explain([puzzle('inside-io.cjs')]);
    expect(labels).toEqual(['poll sync I/O callback', 'check sync immediate', 'timers sync timeout']);
    expect(rows[1].iteration).toBe(rows[0].iteration);
    expect(stderr).toContain('always comes before setTimeout(0)');
    expect(stderr).not.toContain('races');
  });
});

/** A program of nested callbacks, each of which prints its number and the queue that it must be in. */
const SCHEDULERS = [
  ['nextTick', (body) => `process.nextTick(() => { ${body} });`],
  ['promise', (body) => `Promise.resolve().then(() => { ${body} });`],
  ['promise', (body) => `queueMicrotask(() => { ${body} });`],
  ['promise', (body) => `(async () => { await null; ${body} })();`],
  ['promise', (body) => `(async () => Promise.resolve())().then(() => { ${body} });`],
  ['sync', (body) => `setImmediate(() => { ${body} });`],
] as const;
const { tree } = fc.letrec((tie) => ({
  tree: fc.tuple(
    fc.constantFrom(...SCHEDULERS),
    fc.oneof({ maxDepth: 3 }, fc.constant([]), fc.array(tie('tree'), { maxLength: 3 })),
  ),
}));
function programOf(trees) {
  let count = 0;
  const write = ([[queue, schedule], children]) =>
    schedule(`console.log('${queue} ${count++}');\n${children.map(write).join('\n')}`);
  return trees.map(write).join('\n');
}

describe('random programs', () => {
  const withoutV8 = () => {
    const folder = project();
    const addons = process.env.LOOPSCOPE_ADDON_DIR ?? join(ROOT, `prebuilds/${process.platform}-${process.arch}`);
    copyFileSync(join(addons, 'loopscope.node'), join(folder, 'loopscope.node'));
    return { LOOPSCOPE_ADDON_DIR: folder };
  };

  test.each([
    ['main.cjs', true, 1],
    ['main.mjs', true, 2],
    ['main.cjs', false, 3],
    ['main.mjs', false, 4],
  ])('%s (V8 addon: %s) keeps its order, and its labels and queues are right', async (name, hasV8, seed) => {
    const cwd = project({ [name]: programOf(fc.sample(tree, { seed, numRuns: 25 })) });
    const plain = await node([name], { cwd });
    const { rows, stderr } = await explain([name, '-o', 'e.loopscope'], { cwd, env: hasV8 ? {} : withoutV8() });
    expect(rows.map((row) => row.text)).toEqual(plain.stdout.trimEnd().split('\n'));
    expect(rows.map((row) => row.queue)).toEqual(rows.map((row) => row.text.split(' ')[0]));
    expect(stderr.includes('cannot be told')).toBe(!hasV8);

    const { steps, jobs } = storyOf(join(cwd, 'e.loopscope'));
    expect(steps.filter((step) => step.kind === 'print')).toMatchObject(rows);
    // Each job leaves from the head of its queue, and each line from a queue is printed by one.
    const queues = { nextTick: [], promise: [] };
    steps.forEach((step, at) => {
      if (step.kind === 'queue') queues[jobs[step.job].queue].push(step.job);
      if (step.kind === 'run') expect(queues[step.queue].shift()).toBe(step.job);
      if (step.kind === 'print' && step.queue !== 'sync')
        expect(steps[at - 1]).toMatchObject({ kind: 'run', queue: step.queue });
    });
    expect(queues).toEqual({ nextTick: [], promise: [] });
  });
});

describe('the script is not changed', () => {
  test('it is the entry point, with its own arguments, environment and exit code', async () => {
    const source = `console.log(JSON.stringify([require.main === module, process.argv.slice(2), process.execArgv,
      Object.keys(process.env).filter((name) => /EXPLAIN/.test(name))]));
      console.log(Promise.resolve(1)); console.error('warned');
      process.on('exit', () => console.log('bye')); setImmediate(() => process.exit(7));`;
    const { labels, code, stderr } = await explain(['-o', 'e.loopscope', '--', 'node', 'main', '-x'], {
      cwd: project({ 'main.js': source }),
    });
    expect(labels).toEqual(['script sync [true,["-x"],[],[]]', 'script sync Promise { 1 }', 'script sync bye']);
    expect(rowsOf(stderr)).toMatchObject([{ text: 'warned' }]);
    expect(code).toBe(7);
  });

  test('a throw keeps its message and its code', async () => {
    const cwd = project({ 'main.js': "setTimeout(() => { console.log('before'); throw new Error('boom'); });" });
    const { labels, code, stderr } = await explain(['main.js'], { cwd });
    expect({ labels, code }).toEqual({ labels: ['timers sync before'], code: 1 });
    expect(stderr).toContain('Error: boom');
  });

  test('after a top-level await, code is in the promise queue', async () => {
    const source = "console.log('a'); await new Promise((resolve) => setTimeout(resolve, 5)); console.log('b');";
    const { rows } = await explain(['main.mjs'], { cwd: project({ 'main.mjs': source }) });
    expect(rows).toMatchObject([{ queue: 'sync' }, { phase: 'timers', queue: 'promise' }]);
  });

  test('lines appear while it runs, a signal ends it, and no scratch file stays', async () => {
    const cwd = project({ 'main.js': "console.log('up'); setInterval(() => {}, 1000);", 'tmp/keep': '' });
    const run = start([CLI, 'explain', 'main.js'], { cwd, env: { TMPDIR: join(cwd, 'tmp') } });
    await run.printed(/up/);
    run.child.kill('SIGTERM');
    expect((await run.finished).signal).toBe('SIGTERM');
    expect(readdirSync(join(cwd, 'tmp'))).toEqual(['keep']);
  });

  test('a long script is labelled to its end, and its trace says that it was cut', async () => {
    const cwd = project({
      'main.js': '(async () => { for (let i = 0; i < 3000; i++) { await 0; console.log(i); } })();',
    });
    const { rows } = await explain(['main.js', '-o', 'e.loopscope'], { cwd });
    expect(rows.filter((row) => row.queue === 'promise')).toHaveLength(3000);
    const { isCut, steps } = storyOf(join(cwd, 'e.loopscope'));
    expect(isCut).toBe(true);
    expect(steps.filter((step) => step.kind !== 'queue')).toHaveLength(MAX_ENTRIES);
  });
});

test('bad input gets one line, and destroys nothing', async () => {
  const cwd = project({ 'main.js': 'console.log(1)', 'notes.txt': 'mine' });
  for (const [args, message] of [
    [['missing.js', '-o', 'e.loopscope'], 'no such script'],
    [['main.js', '-o', 'main.js'], 'is the input'],
    [['main.js', '-o', 'notes.txt'], 'not a loopscope trace'],
  ] as const) {
    const { code, stderr } = await explain([...args], { cwd });
    expect({ code, lines: stderr.trimEnd().split('\n') }).toEqual({
      code: 2,
      lines: [expect.stringContaining(message)],
    });
  }
  expect(existsSync(join(cwd, 'e.loopscope'))).toBe(false);
  expect(readFileSync(join(cwd, 'notes.txt'), 'utf8')).toBe('mine');
});

test('however a text is split into writes, each line gets one label', () => {
  fc.assert(
    fc.property(fc.array(fc.string({ unit: fc.constantFrom('a', 'é', '\n') })), (writes) => {
      const labeller = new LineLabeller();
      const output = writes.map((text) => labeller.label(Buffer.from(text), '>').toString()).join('');
      expect(output).toBe(writes.join('').replace(/^(?=.)/gms, '>'));
    }),
    { seed: 1 },
  );
});

test('any line fits in a mark, and foreign marks are left alone', () => {
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom('\0', '😀', '"'), maxLength: 600, size: 'max' }), (text) => {
      const entry = {
        kind: 'print',
        text: shorten(text),
        isError: false,
        isModuleTop: false,
        atNs: 1e15,
        queue: 'nextTick',
        line: 99_999,
      } as const;
      expect(toMark(entry).length).toBeLessThanOrEqual(1000);
      expect(fromMark(toMark(entry))).toEqual(entry);
    }),
    { seed: 1 },
  );
  expect(['explain:', 'explain:{', 'explain:{"kind":"print"}'].map(fromMark)).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
});
