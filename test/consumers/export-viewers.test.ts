import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { gunzipSync } from 'node:zlib';
import { analyzeTrace } from '@paulirish/trace_engine/analyze-trace.mjs';
import { Ajv } from 'ajv';
import { Profile } from 'pprof-format';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { launchChromium } from '../support/chromium';
import { AWKWARD_NAME, busyByPhase, exported, sum, totalsBy, VARIED_PROGRAM } from '../support/export-checks';
import { MS, ROOT, record } from '../support/run';
import { eventsOf, ofType } from '../support/traces';

let trace: string;
let events = [];
let mainPhases = [];

beforeAll(async () => {
  // With every phase, there are slices of no length.
  trace = await record(VARIED_PROGRAM, ['--microtasks', '--all-phases']);
  events = await eventsOf(trace);
  mainPhases = ofType(events, 'phase').filter(({ threadId }) => threadId === 0);
});

test("DevTools' trace engine draws every slice of the chrome format on a named thread", async () => {
  const { data } = (await analyzeTrace((await exported(trace, 'chrome')).path)).parsedTrace;
  expect(data.Meta.traceIsGeneric).toBe(true);
  const threads = [...data.Renderer.processes.get(events[0].pid).threads.values()];
  const entries = threads.flatMap((thread) => thread.entries);
  expect(entries.filter((entry) => !data.Renderer.entryToNode.has(entry))).toEqual([]);
  for (const type of ['phase', 'task', 'stall', 'gc', 'microtasks', 'mark'])
    expect(entries.filter(({ cat }) => cat === type).length, type).toBe(ofType(events, type).length);
  expect(entries.filter(({ name }) => name === 'crypto.pbkdf2')).toHaveLength(50);

  const loop = threads.find(({ name }) => name.startsWith('main thread: event loop'));
  const phases = loop.entries.filter(({ cat, dur }) => cat === 'phase' && dur > 0);
  expect(phases.filter((entry) => data.Renderer.entryToNode.get(entry).depth > 0)).toEqual([]);
  for (const { phase, startNs, durationNs } of mainPhases.filter(({ durationNs }) => durationNs > 1000)) {
    const drawn = phases.find(({ name, ts }) => name === phase && Math.abs(ts * 1000 - startNs) <= 125);
    expect(Math.abs(drawn.dur * 1000 - durationNs)).toBeLessThanOrEqual(250);
  }
  const path = [];
  const rendering = entries.find(({ name }) => name.startsWith('renderPage (main.cjs:'));
  for (let node = data.Renderer.entryToNode.get(rendering); node; node = node.parent) path.unshift(node.entry.cat);
  expect(path.join(' ')).toMatch(/^phase( js)+$/);
});

describe('speedscope', () => {
  const APP = join(ROOT, 'node_modules/speedscope/dist/release');
  let browser: Awaited<ReturnType<typeof launchChromium>>;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  /** Imports a file, and gives what speedscope's own export makes of it. */
  async function throughTheApp(path: string) {
    const page = await browser.newPage();
    const complaints = [];
    page.on('dialog', (dialog) => complaints.push(dialog.message()) && dialog.dismiss());
    page.on('pageerror', (error) => complaints.push(error.message));
    await page.goto(pathToFileURL(join(APP, 'index.html')).href);
    await page.setInputFiles('input[type=file]', path);
    const [download] = await Promise.all([
      page.waitForEvent('download', { timeout: 90_000 }),
      page.getByText('Export').click({ timeout: 90_000 }),
    ]);
    const file = JSON.parse(readFileSync(await download.path(), 'utf8'));
    await page.close();
    expect(complaints).toEqual([]);
    return file;
  }

  /** The time in each outermost frame of an evented profile. */
  function rootTimes({ events: list }, { frames }) {
    let depth = 0;
    const roots = list.filter(({ type }) => (type === 'O' ? depth++ : --depth) === 0);
    return totalsBy(
      roots,
      ({ frame }) => frames[frame].name,
      ({ type, at }) => (type === 'O' ? -at : at),
    );
  }

  test('accepts its own format, with empty slices and children as long as their parents', async () => {
    const { path } = await exported(trace, 'speedscope');
    const written = JSON.parse(readFileSync(path, 'utf8'));
    const validate = new Ajv().compile(JSON.parse(readFileSync(join(APP, 'file-format-schema.json'), 'utf8')));
    expect(validate(written), JSON.stringify(validate.errors)).toBe(true);
    const list = written.profiles.find(({ type }) => type === 'evented').events;
    const types = (index) => (list[index].at === list[index + 1]?.at ? list[index].type + list[index + 1].type : '');
    expect(list.map((_, index) => types(index))).toEqual(expect.arrayContaining(['OC', 'OO', 'CC']));

    const { profiles, shared } = await throughTheApp(path);
    const named = (name: RegExp) => profiles.find((profile) => name.test(profile.name));
    expect(profiles).toHaveLength(4);
    expect(rootTimes(named(/main thread: flame graph/), shared)).toEqual(busyByPhase(mainPhases));
    expect(rootTimes(named(/main thread.* order of time/), shared)).toEqual(
      totalsBy(
        mainPhases,
        ({ phase }) => phase,
        ({ durationNs }) => durationNs,
      ),
    );
    expect(shared.frames.map(({ name }) => name)).toEqual(expect.arrayContaining(['renderPage', AWKWARD_NAME]));
  });

  test('accepts a thinned timeline', async () => {
    const { profiles, shared } = await throughTheApp(
      (await exported(trace, 'speedscope', '--max-slices', '1000')).path,
    );
    const times = rootTimes(
      profiles.find(({ name }) => /main thread.* order of time/.test(name)),
      shared,
    );
    expect(times).toHaveProperty('quiet iterations');
    expect(sum(Object.values(times))).toBe(sum(mainPhases.map(({ durationNs }) => durationNs)));
  });

  test.each(['folded', 'pprof'])('reads the %s format, with the same time in each phase', async (format) => {
    const { profiles, shared } = await throughTheApp((await exported(trace, format)).path);
    expect(rootTimes(profiles[0], shared)).toEqual(busyByPhase(events));
  });
});

test('a pprof reader finds the phases at the roots, and functions with their places', async () => {
  const profile = Profile.decode(gunzipSync(readFileSync((await exported(trace, 'pprof')).path)));
  const text = (index) => profile.stringTable.strings[Number(index)];
  const byId = (list, wanted) => list.find(({ id }) => id === wanted);
  const samples = profile.sample.map(({ locationId, value, label }) => ({
    functions: locationId.map((id) => byId(profile.function, byId(profile.location, id).line[0].functionId)),
    ns: Number(value[0]),
    labels: Object.fromEntries(label.map(({ key, str }) => [text(key), text(str)])),
  }));
  expect(profile.sampleType.map(({ type, unit }) => [text(type), text(unit)])).toEqual([['wall', 'nanoseconds']]);
  expect(Math.abs(Number(profile.timeNanos) / MS - Date.now())).toBeLessThan(3_600_000);

  const main = samples.filter(({ labels }) => labels.thread === '0' && labels.pid === String(events[0].pid));
  expect(
    totalsBy(
      main,
      ({ functions }) => text(functions.at(-1).name),
      ({ ns }) => ns,
    ),
  ).toEqual(busyByPhase(mainPhases));
  const rendering = profile.function.find(({ name }) => text(name) === 'renderPage');
  expect(text(rendering.filename)).toMatch(/main\.cjs$/);
  expect(sum(main.filter(({ functions }) => functions.includes(rendering)).map(({ ns }) => ns))).toBeGreaterThan(
    50 * MS,
  );
});
