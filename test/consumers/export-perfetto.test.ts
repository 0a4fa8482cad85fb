import { readFileSync, writeFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { AWKWARD_NAME, BUSY_PROGRAM, exported, sum, totalsBy, VARIED_PROGRAM } from '../support/export-checks';
import { cat, onAnotherMachine } from '../support/machines';
import { record } from '../support/run';
import { eventsOf, ofType, reportOf } from '../support/traces';
import { expectSlicesOf, loadInPerfetto } from './perfetto';

let trace: string;
let events = [];
let query: Awaited<ReturnType<typeof loadInPerfetto>>;

const load = async (file: string, format: string, ...flags: string[]) =>
  loadInPerfetto((await exported(file, format, ...flags)).path);

beforeAll(async () => {
  trace = await record(VARIED_PROGRAM, ['--microtasks', '--all-phases']);
  events = await eventsOf(trace);
  query = await load(trace, 'perfetto');
});

describe('the perfetto format', () => {
  test('has every phase, task, stall and mark, to the nanosecond', () => {
    expectSlicesOf(events, query);
    expect(query("select * from slice where name = 'crypto.pbkdf2'")).toHaveLength(50);
    const marks = query("select name, ts from slice where category = 'mark' order by ts");
    expect(marks).toEqual(ofType(events, 'mark').map(({ name, startNs }) => ({ name, ts: startNs })));
  });

  test('has a track for each loop and pool thread, under their process', () => {
    const threads = query('select thread.name, pid from thread join process using (upid) where thread.name glob "*:*"');
    expect(new Set(threads.map(({ pid }) => pid))).toEqual(new Set([events[0].pid]));
    expect(threads.map(({ name }) => name)).toEqual(
      expect.arrayContaining(['main thread: event loop', 'worker 1: event loop', 'pool: thread #0']),
    );
  });

  test('nests JavaScript, GC and drains under their phases', () => {
    const above = (name: string) =>
      query(
        `select distinct a.name from slice s, ancestor_slice(s.id) a where s.name = '${name}' and a.category != 'js' order by a.depth`,
      ).map((row) => row.name);
    expect(above('renderPage')).toEqual(['timers']);
    expect(above(AWKWARD_NAME)).toEqual(['timers']);
    expect(above('Profile')).toEqual(expect.arrayContaining(['timers', 'promise queue']));
    const [{ source }] = query(
      "select extract_arg(arg_set_id, 'debug.source') source from slice where name = 'renderPage'",
    );
    expect(source).toMatch(/main\.cjs:\d+$/);
    for (const type of ['gc', 'microtasks']) {
      const slices = query(`select dur from slice where category = '${type}' and depth > 0`);
      const recorded = ofType(events, type);
      expect(slices).toHaveLength(recorded.length);
      expect(sum(slices.map(({ dur }) => dur)) / sum(recorded.map(({ durationNs }) => durationNs))).toBeCloseTo(1, 1);
    }
  });

  test('has a flow from each submit to its run, and on to its callback', () => {
    const flows = query(`
      select run.ts - submit.ts waitNs, run.ts startNs, callback.ts - run.ts - run.dur callbackDelayNs
      from slice run join flow into_run on into_run.slice_in = run.id join flow onward on onward.slice_out = run.id
      join slice submit on submit.id = into_run.slice_out join slice callback on callback.id = onward.slice_in
      where run.name = 'crypto.pbkdf2' order by 2, 1`);
    const tasks = events.filter(({ name }) => name === 'crypto.pbkdf2');
    expect(flows).toHaveLength(tasks.length);
    expect(flows).toEqual(
      expect.arrayContaining(
        tasks.map(({ waitNs, startNs, callbackDelayNs }) => ({ waitNs, startNs, callbackDelayNs })),
      ),
    );
  });

  test("has counters whose areas are the tasks' waits and runs", () => {
    const areas = query(`
      select name, cast(sum(area) as int) area from (
        select name, value * (lead(ts) over (partition by track_id order by ts, counter.id) - ts) area
        from counter join counter_track on counter_track.id = track_id) group by name`);
    const tasks = ofType(events, 'task');
    expect(
      totalsBy(
        areas,
        ({ name }) => name,
        ({ area }) => area,
      ),
    ).toEqual({
      'queued tasks': sum(tasks.map(({ waitNs }) => waitNs)),
      'running tasks': sum(tasks.map(({ durationNs }) => durationNs)),
    });
  });

  test('has just the selected range', async () => {
    const starts = events.filter(({ name }) => name === 'crypto.pbkdf2').map(({ startNs }) => startNs);
    starts.sort((left, right) => left - right);
    const [first, second] = [starts[10], starts[40]];
    const part = await load(trace, 'perfetto', '--from', `${first + 1}ns`, '--to', `${second}ns`);
    expect(part('select min(ts) first, max(ts + dur) second from slice')).toEqual([{ first: first + 1, second }]);
  });

  test('thinned, still covers all the time, and has every stall and the peak depth', async () => {
    const busy = await record(BUSY_PROGRAM);
    const [whole, thin] = [await load(busy, 'perfetto'), await load(busy, 'perfetto', '--max-slices', '4000')];
    expectSlicesOf(await eventsOf(busy), whole);
    expect(thin('select (select count(*) from slice) + (select count(*) from counter) n')[0].n).toBeLessThan(4000);
    for (const sql of [
      "select sum(dur) from thread_slice where depth = 0 and thread_name = 'main thread: event loop'",
      "select ts, dur, name from slice where category = 'stall' or name = 'renderPage' order by ts",
      'select max(value) from counter',
    ]) {
      const included = `include perfetto module slices.with_context; ${sql}`;
      expect(thin(included)).toEqual(whole(included));
    }
  });

  test('keeps the processes of joined traces apart, unless one is chosen', async () => {
    const other = await record('setTimeout(spin, 1, 5)');
    const joined = `${trace}.joined`;
    writeFileSync(joined, Buffer.concat([readFileSync(other), readFileSync(trace)]));
    const { pid } = reportOf(other).loops[0];
    expectSlicesOf(await eventsOf(joined), await load(joined, 'perfetto'));
    expectSlicesOf(await eventsOf(joined, { pid }), await load(joined, 'perfetto', '--pid', String(pid)));
  });
});

test('the chrome format opens in Perfetto with the same slices, at the same depths', async () => {
  const chrome = await load(trace, 'chrome');
  const counts = "select category, count(*) from slice where category != 'call' group by 1";
  expect(chrome(counts)).toEqual(query(counts));
  const depths =
    "select category, depth, count(*) from slice where category in ('phase', 'task', 'js') and dur > 1000000 group by 1, 2";
  expect(chrome(depths)).toEqual(query(depths));
  expect(chrome('select max(value) peak from counter')).toEqual(query('select max(value) peak from counter'));
});

test.each(['perfetto', 'chrome'])('traces of two machines with one pid are two processes in %s', async (format) => {
  const first = readFileSync(trace);
  const laterNs = 100_000_000;
  const fleet = await load(cat(first, onAnotherMachine(first, 10n ** 15n, BigInt(laterNs))), format);
  const [one, other, ...more] = fleet(`
    select count(*) slices, min(ts) firstNs, sum(dur) totalNs from slice
    join thread_track on track_id = thread_track.id join thread using (utid)
    where category = 'phase' group by upid order by firstNs`);
  expect(more).toEqual([]);
  expect(one.slices).toBe(ofType(events, 'phase').length);
  expect(other.slices).toBe(one.slices);
  expect(other.firstNs - one.firstNs).toBeCloseTo(laterNs, -4);
  expect(other.totalNs / one.totalNs).toBeCloseTo(1, 3);
});
