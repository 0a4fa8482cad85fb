import { createRequire } from 'node:module';
import { expect } from 'vitest';
import { ROOT } from './run';

/** The built package, as users get it. */
export const loopscope: typeof import('../../lib') = createRequire(import.meta.url)(ROOT);

/** Every loop's phases and gaps must tile its time, in whole nanoseconds. */
export function expectValid(events) {
  const ends = new Map();
  for (const event of events) {
    for (const name in event) {
      const isWrong =
        name.endsWith('Ns') && !(Number.isSafeInteger(event[name]) && (event[name] >= 0 || name === 'startNs'));
      if (isWrong) expect.fail(`${name} in ${JSON.stringify(event)}`);
    }
    const loop = `${event.pid}/${event.threadId}`;
    if (event.type === 'lost' && event.startNs === ends.get(loop)) ends.set(loop, event.startNs + event.durationNs);
    if (event.type !== 'phase') continue;
    if (ends.has(loop) && ends.get(loop) !== event.startNs)
      expect.fail(`a gap from ${ends.get(loop)} to ${JSON.stringify(event)}`);
    if (event.waitNs > (event.phase === 'poll' ? event.durationNs : 0))
      expect.fail(`the wait of ${JSON.stringify(event)}`);
    ends.set(loop, event.startNs + event.durationNs);
  }
}

/** All the events of a file, checked. */
export async function eventsOf(file: string, selection = {}) {
  const events = [];
  for await (const event of loopscope.openTrace(file, selection)) events.push(event);
  expectValid(events);
  return events;
}

export const reportOf = (file: string, selection = {}) => loopscope.openTrace(file, selection).report();
export const ofType = (events, type: string) => events.filter((event) => event.type === type);

/** The findings against the program. A crowded test machine may rightly add one of its own. */
export const findingsOf = (file: string) => reportOf(file).findings.filter(({ cause }) => cause !== 'descheduled');
