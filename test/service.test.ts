// The example service under load, recorded with default settings.
import { join } from 'node:path';
import autocannon from 'autocannon';
import { expect, test } from 'vitest';
import { CLI, project, ROOT, SYSTEM_FAULTS, start } from './support/run';
import { findingsOf, reportOf } from './support/traces';

async function underLoad(faults: string[]) {
  const file = join(project(), 'trace.loopscope');
  const server = [process.execPath, '--expose-gc', join(ROOT, 'examples/service/server.cjs'), ...faults];
  const env = { LD_PRELOAD: SYSTEM_FAULTS, UPSTREAM: 'slow.invalid' };
  const { printed, finished } = start([CLI, 'record', '-o', file, '--', ...server], { env });
  const [url] = await printed(/http:\S+/);
  const load = (duration) => autocannon({ url: `${url}/products/1`, connections: 4, duration, sampleInt: 100 });
  const setOff = async () => (await (await fetch(`${url}/faults`)).json()).setOff;
  const rounds = [await load(2.5)];
  // However slow the machine, a fault has run its course twice when it is set off for the third time.
  while (faults.length > 0 && rounds.length < 30 && (await setOff()) < 3) rounds.push(await load(1));
  await fetch(`${url}/shutdown`, { method: 'POST' });
  for (const round of rounds) expect(round).toMatchObject({ errors: 0, non2xx: 0 });
  return { file, ...(await finished) };
}

test.each([
  ['busy-loop', 'long-callback', 'poll', 'findDuplicateOrders', /slices/],
  ['regex', 'long-callback', 'poll', 'validateEmail', /regular expression/],
  ['json', 'long-callback', 'poll', 'parseUpload', /JSON\.parse/],
  ['immediates', 'many-callbacks', 'check', 'notifySubscriber', /About [\d,]+ calls/],
  ['timers', 'many-callbacks', 'timers', 'expireSession', /deadlines/],
  ['promises', 'promise-starvation', 'poll', 'waitForLock', /setImmediate/],
  ['ticks', 'nexttick-starvation', 'poll', 'retryUntilReady', /process\.nextTick/],
  ['sync-io', 'sync-io', 'poll', 'readGitRevision', /execSync/],
  ['gc', 'gc', 'poll', 'trimCache', /alive/],
  ['pool', 'pool-saturation', undefined, 'hashPasswords', /addon\.bcrypt/],
  ['dns', 'dns-limit', undefined, 'resolveUpstreams', /half of the pool/],
])('the %s fault is the first finding: %s', async (fault, cause, phase, name, advice) => {
  const [finding, ...others] = findingsOf((await underLoad([fault])).file);
  expect(finding.count).toBeGreaterThan(1);
  // No occurrence has another cause, or has lost its culprit.
  expect(
    others.filter((other) => other.culprit?.function === name || (other.holders && other.cause === cause)),
  ).toEqual([]);
  expect({ cause: finding.cause, phase: finding.phase, culprit: finding.culprit }).toMatchObject({
    cause,
    phase,
    culprit: { function: name, file: join(ROOT, 'examples/service/faults.cjs') },
  });
  expect(finding.advice).toMatch(advice);
});

test('a process that was not given the CPU is found, and no function is blamed', async () => {
  const [finding] = reportOf((await underLoad(['descheduled'])).file).findings;
  expect(finding.cause).toBe('descheduled');
  expect(finding.culprit).toBeUndefined();
  expect(finding.split.descheduledNs).toBeGreaterThan(finding.totalNs * 0.7);
});

test('the healthy service has no findings, and its start-up stands apart', async () => {
  const { file, stderr } = await underLoad([]);
  expect(findingsOf(file)).toEqual([]);
  expect(stderr).toContain('Start-up');
});
