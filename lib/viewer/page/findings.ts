import { formatDuration, MS, plural } from '../../units';
import type { FindingData } from '../data';
import { formatTime } from './details';
import { chip, element, emptyState } from './dom';
import { findLoop, type Model } from './model';

function createFinding(finding: FindingData, model: Model): HTMLElement {
  const { cause, phase, culprit, count, totalNs, maxNs, worst } = finding;
  const { selection, loops } = model;
  const loop = findLoop(loops, worst);
  const where = loops.length > 1 ? ` in ${phase && loop >= 0 ? loops[loop].name : `pid ${worst.pid}`}` : '';
  const made = element(
    'button.finding',
    element(
      'span.headline',
      element('strong', cause),
      phase ? chip(phase) : chip('task', 'pool'),
      element('b', formatDuration(totalNs)),
    ),
    culprit &&
      element(
        'code',
        element('b', culprit.name),
        culprit.title.slice(culprit.name.length).replace(/^ \((.*)\)$/, '$1'),
      ),
    element(
      'span.facts',
      `${plural(count, phase ? 'stall' : 'spell')}; longest ${phase ? '' : 'wait '}${formatDuration(maxNs)}, at ${formatTime(worst.startNs, MS)}${where}`,
    ),
    finding.ongoing && element('span.alarm', 'Still going on when the trace ended'),
    element('span.advice', finding.advice),
  );
  made.onclick = () => {
    if (loop >= 0) selection.chooseLoop(loop);
    selection.frame(worst.startNs, worst.durationNs);
    for (const other of document.querySelectorAll('.finding')) other.ariaCurrent = other === made ? 'true' : null;
    const group = document.querySelector<HTMLDetailsElement>(phase ? `#loop-${loop}` : `#pool-${loops[loop]?.process}`);
    if (group) group.open = true;
    group?.scrollIntoView({ block: 'nearest' });
  };
  return element('li', made);
}

export function createFindings(model: Model): HTMLElement {
  const { findings, loops, pools, caveats, omissions } = model;
  const pool = pools.length > 0 ? ', and the thread pool kept no task waiting that long' : '';
  const threshold = loops[0] ? `No stall reached ${formatDuration(loops[0].summary.stallThresholdNs)}${pool}.` : '';
  const aside = element(
    'aside',
    element('h2', 'Findings', findings.length > 0 && element('small', 'worst first; choose one to zoom to it')),
    ...caveats.map((text) => element('p.notice.alarm', text)),
    findings.length > 0
      ? element('ol', ...findings.map((finding) => createFinding(finding, model)))
      : emptyState('No findings', threshold),
    omissions.length > 0 &&
      element('div.notice', element('strong', 'This page is thinned'), ...omissions.map((text) => element('p', text))),
  );
  return Object.assign(aside, { id: 'findings', ariaLabel: 'Findings' });
}
