import { expect, test } from 'vitest';
import { record } from './support/run';
import { eventsOf, reportOf } from './support/traces';

test('a recorded program has its stall named', async () => {
  const file = await record('setTimeout(() => spin(200), 20);');
  await eventsOf(file);
  expect(reportOf(file).findings[0]).toMatchObject({ phase: 'timers' });
});
