// Helpers for text that people read in a terminal.
import { isAbsolute, relative } from 'node:path';
import type { Frame } from '../events';
import type { Ending } from '../format/chunk';

/** A name from a traced program could hold escape sequences, or characters that reorder a line. */
export function plainText(text: string): string {
  return text.replace(
    /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

export function describeFrame(frame: Frame): string {
  const nearby = isAbsolute(frame.file) ? relative(process.cwd(), frame.file) : frame.file;
  const file = nearby.startsWith('..') ? frame.file : nearby;
  return plainText(file ? `${frame.function} (${file}:${frame.line})` : frame.function);
}

const ENDINGS: Partial<Record<Ending, string>> = {
  cut: ', cut short (killed, crashed or still running)',
  budget: ', not recorded to its end (the file reached its size limit)',
  stuck: ', left in a stall',
};

/** A clause to follow a loop's figures, or nothing if its trace ended in an ordinary way. */
export const describeEnding = (ending: Ending | undefined): string => (ending && ENDINGS[ending]) ?? '';

/** Lines up columns: the first to the left, the others to the right. */
export function table(rows: ReadonlyArray<readonly string[]>, indent = '  '): string[] {
  const widths = rows[0].map((_, column) => rows.reduce((widest, row) => Math.max(widest, row[column].length), 0));
  return rows.map(
    (row) =>
      indent +
      row.map((cell, column) => (column === 0 ? cell.padEnd(widths[0]) : cell.padStart(widths[column]))).join('   '),
  );
}
