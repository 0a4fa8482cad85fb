import type { Step, Story } from './story-types';

/** The rules that decided the order of this script's lines: only those that it shows. */
export function lessonsOf({ steps }: Story): string[] {
  const lines = steps.filter((step) => step.kind === 'print');
  const follows = (isFirst: (step: Step) => boolean, isSecond: (step: Step, first: Step) => boolean): boolean =>
    lines.some((line, at) => at > 0 && isFirst(lines[at - 1]) && isSecond(line, lines[at - 1]));
  const isSameTurn = (step: Step, first: Step): boolean =>
    step.iteration === first.iteration && step.phase === first.phase;
  const top = lines.find((line) => line.isModuleTop);
  const isPromiseFirst = follows(
    (step) => step.queue === 'promise',
    (step, first) => step.queue === 'nextTick' && isSameTurn(step, first),
  );
  const hasImmediateAfter = (first: Step): boolean =>
    lines.some((step) => step.phase === 'check' && step.iteration === first.iteration);
  const [timers, immediates] = ['timers', 'check'].map((phase) => lines.filter((step) => step.phase === phase));
  const isFromIo = lines.some((step) => step.phase === 'poll' && hasImmediateAfter(step));
  const isRace = timers[0]?.iteration === 0 || (timers.length === 1 && immediates.length === 1 && !isFromIo);

  const lessons: Array<[unknown, string]> = [
    [
      follows(
        (step) => step.queue === 'nextTick',
        (step, first) => step.queue === 'promise' && isSameTurn(step, first),
      ),
      'After a CommonJS script, and after each callback, Node empties the nextTick queue and then the promise queue.',
    ],
    [
      top && isPromiseFirst,
      "An ES module's top level is synchronous code, but a promise job runs it. The promise queue is thus being emptied already, so promises come before nextTick.",
    ],
    [!top && isPromiseFirst, 'A nextTick that a promise job queues must wait until the promise queue is empty.'],
    [
      top?.phase === 'poll',
      'The ES module was read asynchronously, so its top level ran inside poll, as an I/O callback does.',
    ],
    [
      immediates[0]?.iteration === 1 && isRace,
      'Timers that are due get one pass before the first iteration. setTimeout(0) means 1 ms, so at top level it races with setImmediate, and another run may print them the other way round.',
    ],
    [
      timers.length > 0 && isFromIo,
      'An iteration goes poll, check, timers. From an I/O callback, setImmediate therefore always comes before setTimeout(0).',
    ],
  ];
  return lessons.filter(([applies]) => applies).map(([, text]) => text);
}
