// The step-through of a script that `explain` ran.
import type { Phase } from '../../events';
import type { Job, Step, Story } from '../../explain/story-types';
import { button, card, chip, element, emptyState, fill, onKeys } from './dom';

const LOOP: readonly Phase[] = ['pending', 'idle', 'prepare', 'poll', 'check', 'close', 'timers'];
const MOST_JOBS_SHOWN = 8;

const nameOf = ({ call, line }: Job): string => (line > 0 ? `${call}, line ${line}` : `${call}, in another file`);

function narrate(step: Step, { jobs }: Story): string {
  const code = step.line > 0 ? `Line ${step.line}` : 'Code in another file';
  if (step.kind === 'print')
    return `${code} prints “${step.text}”${step.isModuleTop ? ", from the ES module's top level" : ''}.`;
  const job = jobs[step.job];
  if (step.kind === 'run') return `The ${job.queue} queue runs its first job: ${nameOf(job)}.`;
  return `${step.line === job.line ? `${code} adds` : 'A promise settles, which adds'} a job to the ${job.queue} queue: ${nameOf(job)}.`;
}

/** `steps` end with the current one. */
function showQueue(queue: 'nextTick' | 'promise', steps: readonly Step[], { jobs }: Story): HTMLElement {
  const waiting = new Set<number>();
  for (const step of steps) {
    if (step.kind === 'queue' && jobs[step.job].queue === queue) waiting.add(step.job);
    else if (step.kind === 'run') waiting.delete(step.job);
  }
  const isRunning = steps.at(-1)?.queue === queue;
  const rest = waiting.size - MOST_JOBS_SHOWN;
  return element(
    `div.pane.queue-${queue}${isRunning ? '.running' : ''}`,
    element('h3', `${queue} queue`, isRunning && element('small', 'running')),
    element('ol', ...[...waiting].slice(0, MOST_JOBS_SHOWN).map((job) => element('li', nameOf(jobs[job])))),
    (waiting.size === 0 || rest > 0) && element('p.hint', rest > 0 ? `and ${rest} more` : 'nothing is waiting'),
  );
}

/** Scrolls its own pane, and not the page. */
function reveal(line: HTMLElement | undefined): void {
  line?.parentElement?.scrollTo({ top: line.offsetTop - line.parentElement.clientHeight / 2 });
}

export function createStepThrough(story: Story): HTMLElement {
  const { steps } = story;
  const title = `Step through ${story.script}`;
  if (steps.length === 0)
    return card(
      'steps',
      title,
      [],
      emptyState('Nothing to step through', 'The script printed nothing, and queued no nextTick or promise job.'),
    );

  const phases = new Map((['script', ...LOOP] as const).map((phase) => [phase, element(`li.tone-${phase}`, phase)]));
  const source = story.source.map((text) => element('li', text));
  const output = steps.map(
    (step) =>
      step.kind === 'print' &&
      element(
        step.isError ? 'li.alarm' : 'li',
        chip(step.phase),
        element('small', step.queue),
        element('span', step.text),
      ),
  );
  const [sentence, counter, turn, queues] = [
    element('p.sentence'),
    element('span.readout'),
    element('span.turn'),
    element('div.queues'),
  ];
  sentence.role = 'status';
  const slider = Object.assign(element('input'), {
    type: 'range',
    min: '0',
    max: String(steps.length - 1),
    value: '0',
    ariaLabel: 'Step',
  });

  function go(to: number): void {
    const at = Math.max(0, Math.min(steps.length - 1, to));
    const step = steps[at];
    const soFar = steps.slice(0, at + 1);
    slider.valueAsNumber = at;
    counter.textContent = `step ${at + 1} of ${steps.length}${story.isCut ? '; the rest of the run was not kept' : ''}`;
    turn.textContent = `iteration ${step.iteration ?? 'unknown'}`;
    sentence.textContent = narrate(step, story);
    for (const [phase, item] of phases) item.ariaCurrent = phase === step.phase ? 'step' : null;
    for (const [index, line] of source.entries()) line.ariaCurrent = index + 1 === step.line ? 'step' : null;
    for (const [index, line] of output.entries())
      if (line) Object.assign(line, { hidden: index > at, ariaCurrent: index === at ? 'step' : null });
    fill(queues, [showQueue('nextTick', soFar, story), showQueue('promise', soFar, story)]);
    reveal(source[step.line - 1]);
    reveal(output.findLast((line, index) => line && index <= at) || undefined);
  }

  const [back, next] = [-1, 1].map((by) => () => go(slider.valueAsNumber + by));
  slider.oninput = () => go(slider.valueAsNumber);
  const root = card(
    'steps',
    title,
    [counter, element('div.controls', button('← Back', 'Back', back), slider, button('Next →', 'Next', next))],
    element('div.cycle', element('ol', ...phases.values()), turn),
    sentence,
    element(
      'div.panes',
      element('div.pane.source', element('h3', 'Source'), element('ol', ...source)),
      queues,
      element('div.pane.output', element('h3', 'Output so far'), element('ol', ...output)),
    ),
  );
  onKeys(root, { ArrowLeft: back, ArrowRight: next, Home: () => go(0), End: () => go(steps.length) });
  root.tabIndex = 0;
  go(0);
  return root;
}
