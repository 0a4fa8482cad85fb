import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { cat, onAnotherMachine } from './support/machines';
import { cli, MS, record } from './support/run';
import { eventsOf, reportOf } from './support/traces';

test('traces of two machines, joined in either order, read as one on the wall clock', async () => {
  const file = await record("setTimeout(() => spin(300), 20); fs.stat('.', () => {});");
  const alone = reportOf(file);
  const first = readFileSync(file);
  const [uptimeNs, laterNs] = [200n * 86_400n * 10n ** 9n, 2000 * MS];

  // Containers often give every instance the same pid.
  const second = onAnotherMachine(first, uptimeNs, BigInt(laterNs));
  for (const joined of [cat(first, second), cat(second, first)]) {
    const report = reportOf(joined);
    expect(report).toMatchObject({ damaged: false, lostEvents: 0, durationNs: alone.durationNs + laterNs });
    expect(report.start).toEqual(alone.start);
    expect(report.loops.map((loop) => loop.delay)).toEqual([alone.loops[0].delay, alone.loops[0].delay]);
    expect(report.pools.map((pool) => pool.tasks['fs.stat'].count)).toEqual([1, 1]);
    const [finding] = report.findings;
    expect(finding).toMatchObject({ cause: alone.findings[0].cause, count: 2 * alone.findings[0].count });
    expect(finding.last.startNs).toBe(alone.findings[0].last.startNs + laterNs);
  }

  const fleet = cat(first, onAnotherMachine(first, uptimeNs, BigInt(laterNs), 7));
  expect((await eventsOf(fleet)).length).toBe(2 * (await eventsOf(file)).length);
  const { stdout, code } = await cli(['check', fleet, '--pid', '7', '--max-stall', '100ms']);
  expect(stdout).toMatch(/broken .* in pid 7, main thread/);
  expect(code).toBe(1);
});
