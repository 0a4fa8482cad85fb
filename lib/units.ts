import { LoopscopeError } from './errors';

export const MS = 1e6;
export const SECOND = 1e9;
export const MEGABYTE = 1e6;

const DURATION_UNITS: ReadonlyArray<readonly [RegExp, number]> = [
  [/^(ns|nanoseconds?)$/, 1],
  [/^([uµμ]s|microseconds?)$/, 1e3],
  [/^(ms|msecs?|millis|milliseconds?)$/, MS],
  [/^(s|secs?|seconds?)$/, SECOND],
  [/^(m|mins?|minutes?)$/, 60 * SECOND],
  [/^(h|hrs?|hours?)$/, 3600 * SECOND],
];

const SIZE_UNITS: ReadonlyArray<readonly [RegExp, number]> = [
  [/^(b|bytes?)$/, 1],
  [/^kb?$/, 1e3],
  [/^mb?$/, 1e6],
  [/^gb?$/, 1e9],
  [/^kib$/, 2 ** 10],
  [/^mib$/, 2 ** 20],
  [/^gib$/, 2 ** 30],
];

/** Adds up terms such as "1m 30s". Undefined if the text is anything else. */
function parseQuantity(text: string, units: typeof DURATION_UNITS): number | undefined {
  const term = /\s*(\d+\.?\d*|\.\d+)\s*(\p{L}+)\s*/uy;
  let total = 0;
  do {
    const match = term.exec(text);
    const unit = units.find(([names]) => names.test(match?.[2]?.toLowerCase() ?? ''));
    if (!match || !unit) return undefined;
    total += Number(match[1]) * unit[1];
  } while (term.lastIndex < text.length);
  return Math.round(total);
}

/** Nanoseconds, or undefined if the text is not a duration. */
export function tryParseDuration(text: string): number | undefined {
  return parseQuantity(text, DURATION_UNITS);
}

function refuse(what: string, text: string, kind: string, examples: string, units: string): never {
  if (/^\s*[\d.]+\s*$/.test(text))
    throw new LoopscopeError(`${what}: "${text}" needs a unit (${units}), as in ${examples}`);
  const comma = /\d,\d/.test(text) ? '; use a point for decimals and no thousands separator' : '';
  throw new LoopscopeError(`${what}: "${text}" is not ${kind} such as ${examples}${comma}`);
}

/** Nanoseconds. `what` names the option in the error. */
export function parseDuration(text: string, what: string): number {
  return tryParseDuration(text) ?? refuse(what, text, 'a duration', '100ms, 1.5s or 2m', 'ns, us, ms, s, m or h');
}

/** Bytes. `what` names the option in the error. */
export function parseSize(text: string, what: string): number {
  return parseQuantity(text, SIZE_UNITS) ?? refuse(what, text, 'a size', '50MB or 2GB', 'kB, MB or GB');
}

const threeDigits = (value: number): string => String(value >= 100 ? Math.round(value) : Number(value.toPrecision(3)));

export function formatDuration(ns: number | undefined): string {
  if (ns === undefined) return 'unknown';
  if (ns === 0) return '0';
  if (ns < 999.5) return `${Math.round(ns)} ns`;
  if (ns < 999.5e3) return `${threeDigits(ns / 1e3)} µs`;
  if (ns < 999.5e6) return `${threeDigits(ns / MS)} ms`;
  return `${threeDigits(ns / SECOND)} s`;
}

export const formatCount = (count: number): string => String(count).replace(/\B(?=(\d{3})+$)/g, ',');

export const formatPercent = (share: number | undefined): string =>
  share === undefined ? 'unknown' : `${(share * 100).toFixed(1)}%`;

/** "1 stall", "2 stalls". */
export const plural = (count: number, noun: string, nouns = `${noun}s`): string =>
  `${formatCount(count)} ${count === 1 ? noun : nouns}`;
