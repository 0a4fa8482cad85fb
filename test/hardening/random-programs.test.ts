import { join } from 'node:path';
import { expect, test } from 'vitest';
import { node, project } from '../support/run';
import { eventsOf, ofType } from '../support/traces';
import { program, SEED, setting } from './settings';

const MODES = [
  "trace({ file: 'a.loopscope' })",
  "trace({ file: 'a.loopscope', microtasks: true, allPhases: true, stallThresholdMs: 1 }).on('phase', () => {})",
  "trace({ file: 'a.loopscope', profile: true, stallThresholdMs: 5 })",
  "trace({ file: 'a.loopscope', portable: true })",
];

const runs = Array.from({ length: setting('RANDOM_PROGRAMS', 12) }, (_, index) => ({
  seed: SEED + index,
  mode: MODES[index % MODES.length],
}));

test.each(runs)('seed $seed runs the same under $mode', async ({ seed, mode }) => {
  const cwd = project({ 'start.cjs': `require('loopscope').${mode};` });
  const args = [program('random.cjs'), `${seed}`];
  const [untraced, traced] = await Promise.all([node(args, { cwd }), node(['-r', './start.cjs', ...args], { cwd })]);
  expect(untraced.stdout).toMatch(/^1 \w+ in /m);
  // A stack may run through the tracer's own frames.
  const outcome = ({ stdout, stderr, code, signal }) => ({
    stdout,
    code,
    signal,
    error: /^\w*Error.*/m.exec(stderr)?.[0],
  });
  expect(outcome(traced)).toEqual(outcome(untraced));
  expect(ofType(await eventsOf(join(cwd, 'a.loopscope')), 'phase').length).toBeGreaterThan(25);
});
