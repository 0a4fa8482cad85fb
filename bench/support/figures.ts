// Summing up noisy measurements, and printing them as Markdown.

export interface Figure {
  median: number;
  /** Half the width of the median's 95% confidence interval. */
  spread: number;
}

export function figureOf(values: readonly number[]): Figure {
  const sorted = values.toSorted((left, right) => left - right);
  const middle = (sorted.length - 1) / 2;
  const reach = Math.min(middle, 0.98 * Math.sqrt(sorted.length));
  const at = (rank: number): number => (sorted[Math.floor(rank)] + sorted[Math.ceil(rank)]) / 2;
  return { median: at(middle), spread: (at(middle + reach) - at(middle - reach)) / 2 };
}

export function show({ median, spread }: Figure, digits = 0): string {
  const format = (value: number): string =>
    value.toLocaleString('en-US', { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return `${format(median)} ± ${format(spread)}`;
}

export function printTable(title: string, rows: ReadonlyArray<readonly string[]>): void {
  const [head, ...body] = rows.map((row) => `| ${row.join(' | ')} |`);
  console.log(`\n### ${title}\n\n${[head, `|${'---|'.repeat(rows[0].length)}`, ...body].join('\n')}`);
}

/** A row of the table of targets. */
export type Target = readonly [what: string, measured: string, target: string, isMet: boolean];

export function printTargets(title: string, targets: readonly Target[]): void {
  printTable(title, [
    ['What', 'Measured', 'Target', 'Met'],
    ...targets.map(([what, measured, target, isMet]) => [what, measured, target, isMet ? 'yes' : 'no']),
  ]);
}
