import { join } from 'node:path';
import { expect, test } from 'vitest';
import { exported } from '../support/export-checks';
import { node, ROOT } from '../support/run';
import { eventsOf, ofType } from '../support/traces';
import { expectSlicesOf, loadInPerfetto } from './perfetto';

test("Perfetto confirms the counts and durations of the demo's trace", { timeout: 300_000 }, async () => {
  const { code, stderr } = await node(['examples/demo.cjs'], { cwd: ROOT });
  expect(code, stderr).toBe(0);
  const trace = join(ROOT, 'out/demo/demo.loopscope');
  const events = await eventsOf(trace);
  for (const type of ['phase', 'task', 'stall']) expect(ofType(events, type).length, type).toBeGreaterThan(0);
  expectSlicesOf(events, await loadInPerfetto((await exported(trace, 'perfetto', '--no-thin')).path));
});
