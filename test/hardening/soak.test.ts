import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cli, node, project } from '../support/run';
import { program, setting } from './settings';

const SECONDS = setting('SOAK_SECONDS', 5);
const IS_LONG = SECONDS >= 60;

test(`${SECONDS} s under load hold memory, descriptors and the clock`, {
  timeout: SECONDS * 2000 + 120_000,
}, async () => {
  const cwd = project();
  const { stdout, stderr, code } = await node(['--expose-gc', program('soak.cjs'), `${SECONDS}`], { cwd });
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  const { tenths, ...totals } = JSON.parse(stdout);
  if (IS_LONG) console.log(totals, tenths);

  // Past the warm-up, the least of three readings leaves out whatever was passing through.
  const least = (from: number, name: string) => Math.min(...tenths.slice(from, from + 3).map((tenth) => tenth[name]));
  const growth = (name: string) => least(7, name) - least(3, name);
  expect(growth('descriptors')).toBeLessThanOrEqual(0);
  expect(growth('threads')).toBeLessThanOrEqual(0);
  expect(growth('heapUsed')).toBeLessThan(3e6);
  // In a short run V8 is still growing its heap.
  expect(growth('rss')).toBeLessThan(IS_LONG ? 10e6 : 60e6);
  expect(totals.readings).toBeGreaterThan(50);
  expect(totals.worstStrayNs).toBeLessThanOrEqual(5000);
  expect(totals.lost).toBe(0);

  const report = await cli(['report', '--json', join(cwd, 'soak.loopscope')], {
    env: { NODE_OPTIONS: '--max-old-space-size=128' },
  });
  const { damaged, lostEvents, pools } = JSON.parse(report.stdout);
  expect({ damaged, lostEvents }).toEqual({ damaged: false, lostEvents: 0 });
  expect(pools[0].tasks['fs.stat'].count).toBeGreaterThanOrEqual(totals.requests * 0.98 - 8);
});
