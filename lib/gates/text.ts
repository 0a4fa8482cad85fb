// The results of `check` and `diff` as people read them.
import { styleText } from 'node:util';
import { plainText, table } from '../report/terminal';
import { headlineOf } from '../report/text';
import type { Finding } from '../report/types';
import { formatCount, formatDuration, plural } from '../units';
import type { BudgetResult, CheckResult } from './check';
import type { Diff } from './diff';
import { FIGURES, formatFigure } from './figures';

const COLORS = { met: 'green', broken: 'red', unknown: 'yellow', better: 'green', worse: 'red', same: 'dim' } as const;

function budgetLine({ name, verdict, unit, limit, value, where, reason }: BudgetResult): string {
  const figure = formatFigure(value, unit);
  const measured = verdict === 'unknown' && value !== undefined ? `${figure} as far as is known` : figure;
  const place = verdict === 'broken' && where ? ` in ${where}` : '';
  return `${FIGURES[name].label}: ${measured}${place} (budget ${formatFigure(limit, unit)})${reason ? `; ${reason}` : ''}`;
}

export function formatCheck({ passed, budgets }: CheckResult, stream: NodeJS.WritableStream): string {
  const lines = budgets.map(
    (budget) => `${styleText(COLORS[budget.verdict], budget.verdict.padEnd(7), { stream })}  ${budgetLine(budget)}`,
  );
  const met = budgets.filter(({ verdict }) => verdict === 'met').length;
  const conclusion = `${passed ? 'Passed' : 'Failed'}: ${met} of ${plural(budgets.length, 'budget')} met.`;
  return [...lines, '', styleText('bold', conclusion, { stream }), ''].join('\n');
}

const sizeOf = ({ count, phase, maxNs }: Finding): string =>
  `${plural(count, phase ? 'stall' : 'spell')}, up to ${formatDuration(maxNs)}`;

export function formatDiff({ before, after, caveats, findings, figures }: Diff, stream: NodeJS.WritableStream): string {
  const section = (title: string, lines: string[]): string[] =>
    lines.length > 0 ? [styleText('bold', `${title} (${formatCount(lines.length)})`, { stream }), ...lines, ''] : [];
  const lineOf = (finding: Finding): string => `  ${headlineOf(finding)}; ${sizeOf(finding)}`;
  const findingLines = [
    ...section('Findings that came', findings.came.map(lineOf)),
    ...section('Findings that went', findings.went.map(lineOf)),
    ...section(
      'Findings that stayed',
      findings.stayed.map((pair) => `${lineOf(pair.after)} (before: ${sizeOf(pair.before)})`),
    ),
  ];
  const [heading, length, ...rows] = table([
    ['', 'before', 'after'],
    ['length of the trace', formatDuration(before.durationNs), formatDuration(after.durationNs)],
    ...figures.map((row) => [
      plainText(row.label),
      formatFigure(row.before, row.unit),
      formatFigure(row.after, row.unit),
    ]),
  ]);
  return [
    ...caveats.map((caveat) => styleText('red', `Caution, ${caveat}.`, { stream })),
    ...(caveats.length > 0 ? [''] : []),
    ...(findingLines.length > 0 ? findingLines : ['Neither trace has a finding.', '']),
    heading,
    length,
    ...figures.map(({ change }, index) => `${rows[index]}   ${styleText(COLORS[change], change, { stream })}`),
    '',
  ].join('\n');
}
