// Helpers for text that people read in a terminal.
import { isAbsolute, relative } from 'node:path';
import type { Frame } from '../events';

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

/** Lines up columns: the first to the left, the others to the right. */
export function table(rows: ReadonlyArray<readonly string[]>, indent = '  '): string[] {
  const widths = rows[0].map((_, column) => rows.reduce((widest, row) => Math.max(widest, row[column].length), 0));
  return rows.map(
    (row) =>
      indent +
      row.map((cell, column) => (column === 0 ? cell.padEnd(widths[0]) : cell.padStart(widths[column]))).join('   '),
  );
}
