// Whatever is done to a file, the reader gives what is intact or one clear error.
import { rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MS, project, ROOT } from '../support/run';
import { eventsOf, loopscope, ofType, reportOf } from '../support/traces';
import { chunksOf, HEADER_BYTES, resealed, VERSION_1, varints } from './chunks';
import { SEED, setting } from './settings';

const built = (path: string) => createRequire(import.meta.url)(join(ROOT, 'dist', path));
const { recordedEvents } = built('analysis/event-maker');
const { formatReport } = built('report/text');
const { exportTrace } = built('export/export-trace');
const { FORMAT_NAMES } = built('export/format-list');

const CHUNKS = chunksOf(VERSION_1);
const WHOLE = Buffer.concat(CHUNKS);
const folder = project();
const file = join(folder, 'changed.loopscope');

function put(bytes: Buffer) {
  rmSync(file, { force: true }); // Some file systems flush a file that is written over.
  writeFileSync(file, bytes);
}

function open(bytes: Buffer) {
  put(bytes);
  return loopscope.openTrace(file);
}

function unlessRefused<Result>(attempt: () => Result) {
  try {
    return attempt();
  } catch (error) {
    if (!(error instanceof loopscope.LoopscopeError) || error.message.includes('\n')) throw error;
    return undefined;
  }
}

/** The events as text, on the machine's own clock, since the origin moves if the first chunk goes. */
function read(bytes: Buffer) {
  const trace = unlessRefused(() => open(bytes));
  const events = [];
  const add = (event) => events.push({ ...event, startNs: `${trace.originNs + BigInt(event.startNs)}` });
  trace?.reader.readAll(recordedEvents(add));
  return { events: JSON.stringify(events), damaged: trace?.damaged ?? true };
}

test('a version 1 trace still opens', async () => {
  const events = await eventsOf(VERSION_1);
  const { damaged, lostEvents, findings, loops, pools } = reportOf(VERSION_1);
  expect({ damaged, lostEvents }).toEqual({ damaged: false, lostEvents: 0 });
  expect(ofType(events, 'mark').map(({ name }) => name)).toEqual(['warmed up ✓']);
  expect(new Set(events.map(({ type }) => type))).toEqual(
    new Set(['phase', 'task', 'stall', 'gc', 'microtasks', 'mark']),
  );
  expect(findings[0]).toMatchObject({ cause: 'long-callback', phase: 'timers', count: 1 });
  expect(findings[0].culprit).toMatchObject({ function: 'render', file: '/app/server.js' });
  expect(findings[0].maxNs).toBeGreaterThan(80 * MS);
  expect(loops).toMatchObject([{ threadId: 0, ended: 'stop' }]);
  expect(pools).toMatchObject([{ size: 4, tasks: { 'fs.stat': { count: 3 }, 'crypto.pbkdf2': { count: 6 } } }]);
});

test('a file cut at any byte gives the chunks before the cut', () => {
  let at = 0;
  for (const chunk of CHUNKS) {
    const { events } = read(WHOLE.subarray(0, at));
    for (let more = 1; more < chunk.length; more++)
      expect(read(WHOLE.subarray(0, at + more)), `at ${at + more}`).toEqual({ events, damaged: true });
    at += chunk.length;
  }
});

test('a file with any byte changed gives the other chunks', () => {
  const masks = fc.sample(fc.integer({ min: 1, max: 255 }), { seed: SEED, numRuns: WHOLE.length });
  let at = 0;
  for (const [index, chunk] of CHUNKS.entries()) {
    const { events } = read(Buffer.concat(CHUNKS.toSpliced(index, 1)));
    for (const end = at + chunk.length; at < end; at++) {
      const changed = Buffer.from(WHOLE);
      changed[at] ^= masks[at];
      expect(read(changed), `at ${at}`).toEqual({ events, damaged: true });
    }
  }
});

test('a torn chunk in the middle costs only itself', () => {
  fc.assert(
    fc.property(fc.nat(CHUNKS.length - 2), fc.nat(), (index, cut) => {
      const torn = CHUNKS[index].subarray(0, 1 + (cut % (CHUNKS[index].length - 1)));
      const actual = read(Buffer.concat(CHUNKS.with(index, torn)));
      expect(actual).toEqual({ events: read(Buffer.concat(CHUNKS.toSpliced(index, 1))).events, damaged: true });
    }),
    { seed: SEED, numRuns: 200 },
  );
});

function expectSane(value, name = '') {
  if (typeof value === 'object') for (const key in value) expectSane(value[key], key);
  else if (typeof value === 'number' && !(Number.isFinite(value) && (value >= 0 || name === 'startNs')))
    expect.fail(`${name} is ${value}`);
}

const inserted = fc.oneof(
  fc.uint8Array({ maxLength: 6 }),
  fc.tuple(fc.nat(69), fc.nat(7)).map(([bits, kind]) => varints((1n << BigInt(bits)) + BigInt(kind))),
);
const edit = fc.record({ chunk: fc.nat(), at: fc.nat(), removed: fc.nat(3), inserted, inHeader: fc.nat(4) });

function forge(edits) {
  const chunks = [...CHUNKS];
  for (const { chunk: pick, at, removed, inserted, inHeader } of edits) {
    const chunk = Buffer.from(chunks[pick % chunks.length]);
    const from = HEADER_BYTES + (at % (chunk.length - HEADER_BYTES + 1));
    if (inHeader === 0) Buffer.from(inserted).copy(chunk.subarray(0, HEADER_BYTES), 6 + (at % (HEADER_BYTES - 6)));
    const parts = inHeader === 0 ? [chunk] : [chunk.subarray(0, from), inserted, chunk.subarray(from + removed)];
    chunks[pick % chunks.length] = resealed(Buffer.concat(parts));
  }
  return Buffer.concat(chunks);
}

const forged = fc.array(fc.noBias(edit), { minLength: 1, maxLength: 4 }).map(forge);
const FORGERIES = setting('FUZZ_RUNS', 400);
const patience = { timeout: 120_000 + FORGERIES * 100 };

test('changes whose checksums have been recomputed give a report or a clear error', patience, () => {
  fc.assert(
    fc.property(forged, (bytes) => {
      const report = unlessRefused(() => open(bytes).report());
      expectSane(report);
      if (report) expect(formatReport(report, process.stdout)).not.toMatch(/NaN|Infinity/);
    }),
    { seed: SEED, numRuns: FORGERIES, endOnFailure: true },
  );
});

test('and they export to a file of a like size, or give a clear error', patience, async () => {
  const output = join(folder, 'exported');
  await fc.assert(
    fc.asyncProperty(forged, fc.constantFrom(...FORMAT_NAMES), async (bytes, format) => {
      put(bytes);
      writeFileSync(output, '');
      await exportTrace(file, { format, output }).catch((error) =>
        unlessRefused(() => {
          throw error;
        }),
      );
      expect(statSync(output).size).toBeLessThan(1e6);
    }),
    { seed: SEED, numRuns: FORGERIES / 10, endOnFailure: true },
  );
});

/** The first chunk of the loop, with this payload and length of time. */
function loopChunk(payload: Buffer, durationNs = 1000n) {
  const header = Buffer.from(CHUNKS.find((chunk) => chunk[6] === 0).subarray(0, HEADER_BYTES));
  header.writeBigUInt64LE(header.readBigUInt64LE(40) + durationNs, 48);
  // Polls, phase (poll), wait, queued, running, the phase's age at the end, the open wait.
  return resealed(Buffer.concat([header, varints(0, 6, 0, 0, 0, durationNs, 0), payload]));
}

test('a sleep of a year is read as a sleep', () => {
  const yearNs = 365n * 86_400n * 1_000_000_000n;
  const [loop] = open(loopChunk(varints(yearNs * 8n + 1n, 1024 * 8 + 2), yearNs + 2048n)).report().loops;
  expect(loop.waitNs).toBe(Number(yearNs));
  expect(loop.delay.maxNs).toBe(2048);
});

test.each([
  [1024, false],
  [1025, true],
])('a stack of %i frames makes damaged %s', (depth, damaged) => {
  const frames = Array.from({ length: depth }, (_, caller) => varints(3 * 8 + 7, caller, 0, 0, 1, 1));
  expect(open(loopChunk(Buffer.concat(frames))).report().damaged).toBe(damaged);
});

test('a chunk that claims more than 16 MB is passed over', () => {
  const boaster = resealed(CHUNKS[0], 2 ** 32 - 1);
  expect(read(Buffer.concat([boaster, WHOLE]))).toEqual({ events: read(WHOLE).events, damaged: true });
});

// Each of these two would outlast the test's time limit if its cost grew with the square of its size.
test('chunks that all claim the same bytes are not all read', () => {
  const headers = Array(100_000).fill(resealed(CHUNKS[0].subarray(0, HEADER_BYTES), 2 ** 24 - 1));
  expect(open(Buffer.concat([...headers, Buffer.alloc(2 ** 24)])).report().damaged).toBe(true);
});

test('a file that shrinks while it is read ends the reading', () => {
  writeFileSync(file, WHOLE);
  const { reader } = loopscope.openTrace(file);
  truncateSync(file, 2 ** 32);
  const steps = reader.read({});
  steps.next();
  truncateSync(file, 0);
  expect([...steps].length).toBeLessThan(CHUNKS.length);
});
