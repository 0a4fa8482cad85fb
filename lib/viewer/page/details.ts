import { SECOND } from '../../units';
import { chip, element, fill } from './dom';

/** What is said of one thing in a chart. */
export interface Details {
  title: string;
  tone?: string;
  /** One with no value is left out. */
  rows: Array<[name: string, value: string | undefined | false]>;
  /** Its extent, to zoom to. */
  span?: { startNs: number; durationNs: number };
}

/** Seconds from the start of the trace, with enough digits to tell `resolutionNs` apart. */
export function formatTime(timeNs: number, resolutionNs: number): string {
  const digits = Math.min(9, Math.max(0, Math.ceil(-Math.log10(resolutionNs / SECOND) - 1e-9)));
  return `${(timeNs / SECOND).toFixed(digits)} s`;
}

const GAP = 14;
export const tooltip = Object.assign(element('div.tooltip'), { hidden: true, role: 'status' });

/** Beside a point of the window, on whichever side has room. */
export function showDetails(details: Details | undefined, x = 0, y = 0): void {
  tooltip.hidden = !details;
  if (!details) return;
  const rows = details.rows.flatMap(([name, value]) => (value ? [element('dt', name), element('dd', value)] : []));
  fill(tooltip, [
    element('strong', details.tone ? chip(details.tone, details.title) : details.title),
    element('dl', ...rows),
  ]);
  const place = (at: number, size: number, room: number): number =>
    Math.max(0, at + GAP + size < room ? at + GAP : at - GAP - size);
  tooltip.style.translate = `${place(x, tooltip.offsetWidth, innerWidth - GAP)}px ${place(y, tooltip.offsetHeight, innerHeight)}px`;
}
