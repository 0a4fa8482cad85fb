// Pairs the findings of two runs, between which lines may have moved and the program may have been deployed elsewhere.
import type { Finding } from '../report/types';

export interface MatchedFindings {
  came: Finding[];
  went: Finding[];
  stayed: Array<{ before: Finding; after: Finding }>;
}

/** The end of a path. A dependency's is always its place in its package. */
function tailOf(file: string, segments: number): string {
  const parts = file.split(/[\\/]/);
  const packageAt = parts.lastIndexOf('node_modules');
  return parts.slice(packageAt < 0 ? -segments : packageAt).join('/');
}

function keyOf({ cause, culprit, holders }: Finding, segments: number, withLine: boolean): string {
  const place = culprit ? [culprit.function, tailOf(culprit.file, segments), withLine && culprit.line] : [];
  return JSON.stringify([cause, ...place, !culprit && holders?.[0]?.name]);
}

/** The closest likeness comes first, so that a looser one never takes a finding that has a better partner. */
export function matchFindings(before: readonly Finding[], after: readonly Finding[]): MatchedFindings {
  const unmatched = new Set(before);
  const partners = new Map<Finding, Finding>();
  for (const segments of [Infinity, 3, 2, 1]) {
    for (const withLine of [true, false]) {
      const byKey = new Map([...unmatched].reverse().map((finding) => [keyOf(finding, segments, withLine), finding]));
      for (const finding of after) {
        const partner = partners.has(finding) ? undefined : byKey.get(keyOf(finding, segments, withLine));
        if (partner && unmatched.delete(partner)) partners.set(finding, partner);
      }
    }
  }
  return {
    came: after.filter((finding) => !partners.has(finding)),
    went: [...unmatched],
    stayed: after.flatMap((finding) => {
      const partner = partners.get(finding);
      return partner ? [{ before: partner, after: finding }] : [];
    }),
  };
}
