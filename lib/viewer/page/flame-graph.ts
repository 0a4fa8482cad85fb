import { formatDuration, formatPercent } from '../../units';
import type { CallTree, Label } from '../data';
import { type Details, showDetails } from './details';
import { button, card, chip, element, emptyState, fill, onKeys } from './dom';
import { weigh, withEveryFrame, withLibrariesFolded } from './flame-tree';
import type { Model } from './model';

const ROW_HEIGHT = 19;
/** Of the width. A narrower frame appears once its caller is chosen. */
const LEAST_SHARE = 0.004;

/** The frames of a flame graph, hanging from the phases. Node -1 is the whole. */
function layOut(
  callTree: CallTree,
  labels: readonly Label[],
  totalsNs: Float64Array,
  focus: number,
  choose: (node: number) => void,
): HTMLElement {
  const children = new Map<number, number[]>();
  callTree.parents.forEach((parent, node) => {
    if (totalsNs[node] > 0) (children.get(parent) ?? children.set(parent, []).get(parent))?.push(node);
  });
  const sumUnder = (node: number): number =>
    (children.get(node) ?? []).reduce((sum, child) => sum + totalsNs[child], 0);
  const allNs = sumUnder(-1);
  const widthNs = focus < 0 ? allNs : totalsNs[focus];
  const graph = element('div.flames');
  let rows = 0;

  const place = (node: number, depth: number, left: number, share: number): void => {
    const { name, title, tone } = labels[callTree.labels[node]];
    const [time, part] = [formatDuration(totalsNs[node]), formatPercent(totalsNs[node] / allNs)];
    const details: Details = {
      title,
      tone,
      rows: [
        ['time', `${time}, ${part}`],
        ['in itself', formatDuration(Math.max(0, Math.round(totalsNs[node] - sumUnder(node))))],
      ],
    };
    const frame = graph.appendChild(element(`button.frame.tone-${tone}`, share > 0.02 && name));
    Object.assign(frame.style, { left: `${left * 100}%`, width: `${share * 100}%`, top: `${depth * ROW_HEIGHT}px` });
    frame.ariaLabel = `${title}: ${time}, ${part}`;
    frame.dataset.node = String(node);
    frame.onclick = () => choose(node);
    frame.onpointermove = (event) => showDetails(details, event.clientX, event.clientY);
    frame.onfocus = () =>
      showDetails(details, frame.getBoundingClientRect().left, frame.getBoundingClientRect().bottom);
    frame.onpointerleave = frame.onblur = () => showDetails(undefined);
    rows = Math.max(rows, depth + 1);
  };
  const placeUnder = (parent: number, depth: number, left: number): void => {
    for (const node of (children.get(parent) ?? []).sort((one, other) => totalsNs[other] - totalsNs[one])) {
      const share = totalsNs[node] / widthNs;
      if (share < LEAST_SHARE) return;
      place(node, depth, left, share);
      placeUnder(node, depth + 1, left);
      left += share;
    }
  };

  const path: number[] = [];
  for (let node = focus; node >= 0; node = callTree.parents[node]) path.unshift(node);
  for (const [depth, node] of path.entries()) place(node, depth, 0, 1);
  placeUnder(focus, path.length, 0);
  graph.style.height = `${rows * ROW_HEIGHT}px`;
  return graph;
}

export function createFlameGraph(model: Model): HTMLElement {
  const { selection, loops, labels } = model;
  const folded = withLibrariesFolded(model.callTree, labels);
  let callTree = folded;
  const body = element('div.flame-body');
  const readout = element('span.readout');
  const reset = button('Show all', 'Show all frames', () => choose(-1));
  let focus = -1;

  function render(): void {
    const loop = loops[selection.loop];
    const totalsNs = weigh(callTree, loop, selection);
    const allNs = totalsNs?.reduce((sum, ns, node) => sum + (callTree.parents[node] < 0 ? ns : 0), 0);
    if (!totalsNs?.[focus]) focus = -1;
    reset.hidden = focus < 0;
    legend.hidden = !totalsNs;
    readout.textContent = allNs ? `${formatDuration(allNs)} of work in the chosen range of ${loop.name}` : '';
    const nothing = loop.isProfiled
      ? emptyState(
          'No samples in this range',
          'The loop ran little or no JavaScript here. Choose a wider or a busier range.',
        )
      : emptyState(
          'Stacks were not sampled',
          'For a flame graph, use "loopscope record", or trace({ profile: true }).',
        );
    fill(body, [totalsNs ? layOut(callTree, labels, totalsNs, focus, choose) : nothing]);
  }

  function choose(node: number): void {
    focus = node;
    render();
    showDetails(undefined);
    body.querySelector<HTMLElement>(node < 0 ? '.frame' : `[data-node="${node}"]`)?.focus({ preventScroll: true });
  }

  const everyFrame = Object.assign(element('input'), { type: 'checkbox' });
  everyFrame.onchange = () => {
    callTree = everyFrame.checked ? withEveryFrame(model.callTree) : folded;
    focus = -1;
    render();
  };
  onKeys(body, { Escape: () => choose(-1) });
  const legend = element(
    'div.controls',
    reset,
    element('label.option', everyFrame, 'Every library frame'),
    chip('user', 'your code'),
    chip('dependency', 'packages'),
    chip('runtime', 'Node'),
  );
  selection.watchSettled(render);
  return card('flame-graph', 'Flame graph', [readout, legend], body);
}
