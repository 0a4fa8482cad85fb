import { formatDuration, plural } from '../../units';
import { tooltip } from './details';
import { button, element, emptyState, fill } from './dom';
import { createFindings } from './findings';
import { createFlameGraph } from './flame-graph';
import { loadModel, type Model } from './model';
import { createOverview } from './overview';
import { forgetColours } from './painter';
import { createStepThrough } from './step-through';
import { createTimeline } from './timeline';

/** The page follows the system's theme until the button is used. */
function createThemeButton(onChange: () => void): HTMLElement {
  const system = matchMedia('(prefers-color-scheme: dark)');
  const { dataset } = document.documentElement;
  const apply = (isDark: boolean): void => {
    dataset.theme = isDark ? 'dark' : 'light';
    toggle.textContent = isDark ? 'Light' : 'Dark';
    forgetColours();
    onChange();
  };
  const toggle = button('', 'Switch between light and dark', () => apply(dataset.theme !== 'dark'));
  system.onchange = () => apply(system.matches);
  apply(system.matches);
  return toggle;
}

function describeTrace({ range, time, loops }: Model): string {
  const processes = plural(new Set(loops.map(({ summary }) => summary.pid)).size, 'process', 'processes');
  const date = time.replace('T', ' ').replace(/\.\d+Z$/, ' UTC');
  return [formatDuration(range.toNs - range.fromNs), processes, plural(loops.length, 'loop'), date].join('  ·  ');
}

function show(model: Model): void {
  const overview = model.loops.length > 0 ? createOverview(model) : undefined;
  const charts = overview
    ? [overview.root, createTimeline(model), createFlameGraph(model)]
    : [
        emptyState(
          'No loop in this range',
          'No traced thread was running at this time. Choose another --from and --to.',
        ),
      ];
  const theme = createThemeButton(() => {
    overview?.redraw();
    model.selection.changed();
  });
  const steps = model.story && createStepThrough(model.story);
  document.title = `${model.file} · loopscope`;
  document.body.classList.toggle('wide', model.findings.length === 0);
  fill(document.body, [
    element(
      'header.top',
      element('span.logo', 'loopscope'),
      element('h1', model.file),
      element('span.readout.about', describeTrace(model)),
      theme,
    ),
    createFindings(model),
    element('main', steps, ...charts),
    tooltip,
  ]);
  steps?.focus({ preventScroll: true });
}

loadModel(document.getElementById('data')?.textContent ?? '')
  .then(show)
  .catch((error: unknown) => {
    fill(document.body, [
      emptyState('This page cannot be shown', `It is damaged, or this browser is too old for it (${error}).`),
    ]);
  });
