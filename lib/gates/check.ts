import { headlineOf } from '../report/text';
import type { Finding } from '../report/types';
import { FIGURES, type FigureName, type Unit } from './figures';
import type { Survey } from './survey';

export type Budgets = Partial<Record<FigureName, number>>;

export interface BudgetResult {
  name: FigureName;
  /** `unknown` fails the check as `broken` does. */
  verdict: 'met' | 'broken' | 'unknown';
  unit: Unit;
  limit: number;
  /** Of the part that could be read; absent if there is none. */
  value?: number;
  where?: string;
  /** Why it is unknown, or the finding that broke it. */
  reason?: string;
}

export interface CheckResult {
  passed: boolean;
  budgets: BudgetResult[];
}

const isStall = (finding: Finding): boolean => finding.phase !== undefined;

function judge(name: FigureName, limit: number, { report, doubts }: Survey): BudgetResult {
  const { unit, source, read } = FIGURES[name];
  const reading = read(report);
  const result = (verdict: BudgetResult['verdict'], reason?: string): BudgetResult => ({
    name,
    verdict,
    unit,
    limit,
    ...reading,
    ...(reason && { reason }),
  });

  // However little of a hang was recorded, nothing shows that it ever ended.
  const hang = name === 'stall' && report.findings.find((finding) => isStall(finding) && finding.ongoing);
  if (hang) return result('broken', `the trace ends inside a stall, ${headlineOf(hang)}`);
  if (reading && reading.value > limit) {
    const suspects = report.findings.filter((finding) => isStall(finding) === (source === 'loop'));
    const [longest] = suspects.toSorted((left, right) => right.maxNs - left.maxNs);
    const cause = name === 'stall' || name === 'pool-wait' ? longest : suspects[0];
    return result('broken', cause && unit === 'ns' && cause.maxNs > limit ? headlineOf(cause) : undefined);
  }
  if (doubts[source].length > 0) return result('unknown', doubts[source].join('; '));
  if (reading) return result('met');
  return result('unknown', source === 'loop' ? 'the trace has nothing but start-up' : 'no wait was measured');
}

export function check(survey: Survey, budgets: Budgets): CheckResult {
  const results = Object.entries(budgets).map(([name, limit]) => judge(name as FigureName, limit, survey));
  return { passed: results.every(({ verdict }) => verdict === 'met'), budgets: results };
}
