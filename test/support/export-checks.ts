// A program with a little of everything, and what its exports must agree with.
import { expect } from 'vitest';
import { cli } from './run';

export const AWKWARD_NAME = 'Layout;"</script>\n\u001b[31m é 😀';

/** Counts CPU time, so that a loaded machine still takes samples of it. */
const BURN =
  'function burn(ms) { const from = process.cpuUsage(); while (process.cpuUsage(from).user < ms * 1000) spin(1); }';

/** Two loops, 50 overlapping tasks, stalls in a timer and in a promise job, GC and awkward names. */
export const VARIED_PROGRAM = `
  const { Worker } = require('node:worker_threads');
  const tracer = trace();
  const name = ${JSON.stringify(AWKWARD_NAME)};
  ${BURN}
  const awkward = { ${JSON.stringify(AWKWARD_NAME)}() { burn(120); } };
  function renderPage() { burn(200); }
  function Profile() { burn(120); }
  function churn() { let kept = []; for (let i = 0; i < 300000; i++) kept[i % 1000] = { i }; }
  new Worker('require("fs").stat(".", () => {})', { eval: true });
  setTimeout(() => {
    tracer.mark('begin');
    renderPage();
    let left = 50;
    for (let i = 0; i < 50; i++) require('node:crypto').pbkdf2('a', 'b', 5000, 32, 'sha256', () => --left || rest());
  }, 20);
  function rest() {
    tracer.mark(name);
    setTimeout(async () => { await null; Profile(); churn(); turn(500); }, 20);
  }
  function turn(left) {
    if (left > 0) setImmediate(turn, left - 1);
    else setTimeout(() => { awkward[name](); tracer.mark('CpuProfile'); }, 20);
  }`;

/** Tens of thousands of quick iterations and tasks around one stall. */
export const BUSY_PROGRAM = `
  ${BURN}
  function renderPage() { burn(200); }
  (function turn(left) {
    if (left % 4 === 0) fs.stat('.', () => {});
    if (left === 10000) renderPage();
    if (left > 0) setImmediate(turn, left - 1);
  })(20000);`;

/** Runs `loopscope export`, which must succeed. */
export async function exported(trace: string, format: string, ...flags: string[]) {
  const path = `${trace}.${[format, ...flags].join('')}`;
  const { code, stderr } = await cli(['export', trace, '--format', format, '-o', path, ...flags]);
  expect(code, stderr).toBe(0);
  return { path, stderr };
}

export const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);

/** Sums `amountOf` over the items of each `keyOf`. */
export function totalsBy(items, keyOf, amountOf) {
  const totals = {};
  for (const item of items) totals[keyOf(item)] = (totals[keyOf(item)] ?? 0) + amountOf(item);
  return Object.fromEntries(Object.entries(totals).filter(([, total]) => total !== 0));
}

export const busyByPhase = (events) =>
  totalsBy(
    events.filter(({ type }) => type === 'phase'),
    ({ phase }) => phase,
    ({ durationNs, waitNs }) => durationNs - waitNs,
  );
