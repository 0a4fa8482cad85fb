import { styleText } from 'node:util';
import type { Phase } from '../events';
import type { Queue } from './marks';

const QUEUE_STYLES = { sync: 'dim', nextTick: 'magenta', promise: 'cyan' } as const;
const NEWLINE = 0x0a;

export const HEADER = 'iteration  phase    queue     output';

export function formatLabel(iteration: number, phase: Phase, queue: Queue, stream: NodeJS.WritableStream): string {
  const styled = styleText(QUEUE_STYLES[queue], queue.padEnd(8), { stream });
  return `${String(iteration).padStart(9)}  ${styleText('bold', phase.padEnd(7), { stream })}  ${styled}  `;
}

/** Puts a label ahead of each line of one stream. A line that is carried on under another label is broken there. */
export class LineLabeller {
  private openLabel: string | undefined;

  label(bytes: Uint8Array, label: string): Buffer {
    const parts: Uint8Array[] = [];
    for (let at = 0; at < bytes.length; ) {
      const end = bytes.indexOf(NEWLINE, at) + 1 || bytes.length;
      const isJustEnding = this.openLabel !== undefined && bytes[at] === NEWLINE;
      if (this.openLabel !== label && !isJustEnding)
        parts.push(Buffer.from(this.openLabel === undefined ? label : `\n${label}`));
      parts.push(bytes.subarray(at, end));
      this.openLabel = bytes[end - 1] === NEWLINE ? undefined : label;
      at = end;
    }
    return Buffer.concat(parts);
  }
}
