import { chmodSync, existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { PhaseWriter, SpanWriter, toSeries } from '../lib/viewer/column-writers';
import { LOST, USES, WAITING } from '../lib/viewer/data';
import { EvenSample } from '../lib/viewer/loop-notes';
import { PhaseRows, Series, Spans } from '../lib/viewer/page/columns';
import { weigh, withEveryFrame, withLibrariesFolded } from '../lib/viewer/page/flame-tree';
import { cli, MS, project, ROOT, record } from './support/run';
import { eventsOf, ofType, reportOf } from './support/traces';

const built = (path: string) => createRequire(import.meta.url)(join(ROOT, 'dist', path));
const dataOf = (html: string) =>
  JSON.parse(gunzipSync(Buffer.from(/id="data"[^>]*>([^<]*)/.exec(html)[1], 'base64')).toString());
const sum = (values) => values.reduce((total, value) => total + value, 0);

async function view(file: string, flags: string[] = []) {
  const { stdout, stderr, code } = await cli(['view', file, '-o', '-', ...flags]);
  expect(code, stderr).toBe(0);
  return { html: stdout, stderr, data: dataOf(stdout) };
}

function expectPhasesOfReport(data, report) {
  const totals = new PhaseRows(data.loops[0].phases).totalsWithin(data.range.fromNs, data.range.toNs);
  const [{ phases, waitNs }] = report.loops;
  const wanted = USES.map((use) => (use === 'waiting' ? waitNs : (phases[use]?.totalNs ?? 0)));
  expect([...totals].slice(0, LOST).map(Math.round)).toEqual(wanted.slice(0, LOST));
}

describe('a small trace', () => {
  let file: string;
  beforeAll(async () => {
    file = await record(`const tracer = trace();
      function blockTheLoop() { spin(200); }
      setTimeout(() => { tracer.mark('</script><!-- \\u202e'); blockTheLoop(); }, 300);
      setTimeout(() => { for (let i = 0; i < 50; i++) require('node:crypto').pbkdf2('a', 'b', 2000, 32, 'sha256', () => {}); }, 600);`);
  });

  test('the page has every phase, task and stall, and agrees with the report', async () => {
    const [{ data, stderr }, events, report] = [await view(file), await eventsOf(file), reportOf(file)];
    expect({ stderr, omissions: data.omissions }).toEqual({ stderr: '', omissions: [] });
    expectPhasesOfReport(data, await report);
    const [loop] = data.loops;
    const busy = ofType(events, 'phase').filter((event) => event.durationNs > event.waitNs);
    expect(loop.phases.uses.filter((use) => use < WAITING).map((use) => USES[use])).toEqual(
      busy.map((event) => event.phase),
    );
    expect(loop.stalls.map((stall) => stall.startNs)).toEqual(ofType(events, 'stall').map((stall) => stall.startNs));
    expect(new Series(loop.delay).peak).toBe(loop.summary.delay.maxNs);
    expect(data.findings.map((finding) => finding.cause)).toEqual(
      (await report).findings.map((finding) => finding.cause),
    );
    expect(sum(data.pools[0].threads.flatMap(({ tasks }) => tasks.counts))).toBe(50);
    expect(new Series(data.pools[0].queued).peak).toBeGreaterThan(0);
  });

  test('the flame graph puts the function under its phase, folded or not', async () => {
    const { data } = await view(file);
    const loop = { ...data.loops[0], rows: new PhaseRows(data.loops[0].phases) };
    for (const tree of [withEveryFrame(data.callTree), withLibrariesFolded(data.callTree, data.labels)]) {
      const totals = weigh(tree, loop, data.range);
      let node = tree.labels.findIndex((label) => data.labels[label].name === 'blockTheLoop');
      expect(totals[node]).toBeGreaterThan(0);
      for (; tree.parents[node] >= 0; node = tree.parents[node])
        expect(totals[node]).toBeLessThanOrEqual(totals[tree.parents[node]] + 1);
      expect(data.labels[tree.labels[node]].name).toBe('timers');
      expect(totals[node]).toBeGreaterThanOrEqual(200 * MS);
    }
  });

  test('no text of the trace is in the markup, and the policy allows no network', async () => {
    const { html, data } = await view(file);
    expect(data.loops[0].marks).toMatchObject([{ name: '</script><!-- \\u202e' }]);
    expect(html.match(/<\/script|<!--|blockTheLoop/g)).toEqual(['</script', '</script']);
    expect(html).toMatch(
      /Content-Security-Policy" content="default-src 'none'; script-src 'sha256-[^' ]+'; style-src 'sha256-[^' ]+';/,
    );
  });

  test('--from and --to select', async () => {
    const { data } = await view(file, ['--from', '350ms', '--to', '0.5s']);
    expect(data.range).toEqual({ fromNs: 350 * MS, toNs: 500 * MS });
    expectPhasesOfReport(data, await reportOf(file, { from: '350ms', to: '0.5s' }));
  });

  test('a cut trace gives what is readable, and says so', async () => {
    const cut = join(project(), 'cut.loopscope');
    writeFileSync(cut, readFileSync(file).subarray(0, -20));
    const { data, stderr } = await view(cut);
    expect(stderr).toContain('cut short or damaged');
    expect(data).toMatchObject({ caveats: [expect.stringContaining('damaged')], loops: [{}] });
  });

  test('without -o it opens a private file in the browser, or says that it cannot', async () => {
    const cwd = project({ 'my browser': '#!/bin/sh\nprintf %s "$1" > opened' });
    chmodSync(join(cwd, 'my browser'), 0o755);
    const { stderr } = await cli(['view', file], { cwd, env: { BROWSER: join(cwd, 'my browser'), TMPDIR: cwd } });
    const page = /^Wrote (.*)\n$/.exec(stderr)[1];
    await expect.poll(() => readFileSync(join(cwd, 'opened'), 'utf8'), { timeout: 30_000 }).toBe(page);
    expect(statSync(page).mode & 0o077).toBe(0);
    const failed = await cli(['view', file], { cwd, env: { BROWSER: join(cwd, 'none'), TMPDIR: cwd } });
    expect(failed).toMatchObject({ code: 0, stderr: expect.stringContaining('No browser could be started') });
  });

  test('bad input gets one line, and destroys nothing', async () => {
    const cwd = project({ 'good.html': 'earlier', 'notes.txt': 'not a trace at all' });
    const before = readFileSync(file);
    for (const args of [
      ['missing.loopscope', '-o', 'good.html'],
      ['notes.txt', '-o', 'good.html'],
      [file, '-o', 'good.html', '--from', '1h'],
      [file, '-o', file],
      [file, '-o', 'nowhere/page.html'],
      [file, '-o', ''],
    ]) {
      expect(await cli(['view', ...args], { cwd })).toMatchObject({
        code: 2,
        stderr: expect.stringMatching(/^loopscope: .*\n$/),
      });
    }
    expect(readFileSync(join(cwd, 'good.html'), 'utf8')).toBe('earlier');
    expect(readFileSync(file).equals(before)).toBe(true);
    expect(readdirSync(cwd).sort()).toEqual(['good.html', 'node_modules', 'notes.txt']);
    expect(existsSync(join(dirname(file), 'trace.html'))).toBe(false);
  });
});

test('a trace too large for its page is thinned, says so, and keeps its totals and its stalls', async () => {
  const file = await record(`const tracer = trace(); let turns = 0;
    (function turn() {
      if (++turns % 20 === 0) { fs.stat('.', () => {}); tracer.mark(String(Math.random())); }
      if (turns === 30000) spin(120);
      if (turns < 60000) setImmediate(turn);
    })();`);
  const making = built('viewer/html').makePage(new (built('analysis/trace-reader').TraceReader)(file), 150_000);
  let step = making.next();
  while (!step.done) step = making.next();
  const { html, notes } = step.value;
  const data = dataOf(html);

  expect(html.length).toBeLessThan(150_000);
  expect(notes.join(' ')).toMatch(/merged [\d,]+ quiet phases.*of the 3,000 marks.*--from/);
  expect(notes.join(' ')).not.toContain('--no-thin');
  expectPhasesOfReport(data, await reportOf(file));
  expect(sum(data.pools[0].threads.flatMap(({ tasks }) => tasks.counts))).toBe(3000);
  const { uses, lengthsNs, counts } = data.loops[0].phases;
  expect(uses.some((use, row) => USES[use] === 'check' && counts[row] === 0 && lengthsNs[row] >= 120 * MS)).toBe(true);
  expect(data.loops[0].stalls.some((stall) => stall.durationNs >= 120 * MS)).toBe(true);
});

describe('the columns agree with a plain walk', () => {
  const check = (property) => fc.assert(property, { seed: 1 });
  const time = fc.integer({ min: -50, max: 3000 });

  test('time by phase, in any range, over phases, blocks and gaps', () => {
    const piece = fc.record({
      gap: fc.nat(3),
      parts: fc.dictionary(fc.constantFrom('2', '6', '7', '9'), fc.integer({ min: 1, max: 30 }), { minKeys: 1 }),
    });
    check(
      fc.property(fc.array(piece, { maxLength: 60, size: 'max' }), time, time, (pieces, one, other) => {
        const [fromNs, toNs] = [Math.min(one, other), Math.max(one, other)];
        const writer = new PhaseWriter();
        const wanted = USES.map(() => 0);
        const within = (startNs, endNs) => Math.max(0, Math.min(endNs, toNs) - Math.max(startNs, fromNs));
        let atNs = 0;
        pieces.forEach(({ gap, parts }, index) => {
          if (index > 0) wanted[LOST] += within(atNs, atNs + gap);
          atNs += gap;
          const totals = USES.map((_, use) => parts[use] ?? 0);
          writer.moveTo(atNs);
          if (Object.keys(parts).length > 1) writer.addBlock(totals, index, 5);
          else writer.add(Number(Object.keys(parts)[0]), sum(totals), index);
          for (const use of totals.keys())
            wanted[use] += (totals[use] * within(atNs, atNs + sum(totals))) / sum(totals);
          atNs += sum(totals);
        });
        expect([...new PhaseRows(writer.columns).totalsWithin(fromNs, toNs)]).toEqual(
          wanted.map((ns) => expect.closeTo(ns, 6)),
        );
      }),
    );
  });

  test('the span under the pointer', () => {
    check(
      fc.property(fc.array(fc.tuple(fc.nat(40), fc.nat(40)), { maxLength: 60, size: 'max' }), time, (steps, whole) => {
        const writer = new SpanWriter();
        let [endNs, wanted] = [0, -1];
        for (const [at, [gap, length]] of steps.entries()) {
          writer.add(0, endNs + gap, endNs + gap + length);
          if (whole >= endNs + gap && whole < endNs + gap + length) wanted = at;
          endNs += gap + length;
        }
        expect(new Spans(writer.columns).near(whole + 0.5, 0)).toBe(wanted);
      }),
    );
  });

  test('no peak of a series is lost', () => {
    check(
      fc.property(
        fc.uniqueArray(fc.tuple(fc.nat(3000), fc.nat(99)), { selector: ([at]) => at }),
        time,
        fc.integer({ min: 1, max: 500 }),
        (points, fromNs, length) => {
          const series = new Series(toSeries(points));
          const valueAt = (timeNs) => points.findLast(([at]) => at <= timeNs)?.[1] ?? 0;
          expect(series.maxWithin(fromNs, fromNs + length)).toBe(
            Math.max(...Array.from({ length }, (_, at) => valueAt(fromNs + at))),
          );
        },
      ),
    );
  });

  test('an even sample stays within its limit, and is even', () => {
    check(
      fc.property(fc.integer({ min: 1, max: 20 }), fc.nat(500), (limit, count) => {
        const sample = new EvenSample<number>(limit);
        const all = Array.from({ length: count }, (_, at) => at);
        for (const item of all) sample.add(item);
        expect(sample.items).toEqual(all.filter((item) => item % sample.stride === 0));
        expect(sample.items.length).toBeLessThanOrEqual(limit);
      }),
    );
  });
});
