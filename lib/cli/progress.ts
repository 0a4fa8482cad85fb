/** Work that is over sooner than this shows nothing. */
const QUIET_MS = 400;
const REDRAW_MS = 100;
const ERASE_LINE = '\r\x1b[K';

/** One line that says how far long work has come. It appears only on a terminal, and needs no turn of the loop. */
export class ProgressLine {
  private nextDrawMs = performance.now() + QUIET_MS;
  private isShown = false;

  constructor(
    private readonly label: string,
    private readonly stream: NodeJS.WriteStream = process.stderr,
  ) {}

  /** `share` is from 0 to 1. */
  update(share: number): void {
    const { stream } = this;
    if (!stream.isTTY || process.env.TERM === 'dumb' || performance.now() < this.nextDrawMs) return;
    this.nextDrawMs = performance.now() + REDRAW_MS;
    this.isShown = true;
    // A line that wrapped could not be erased.
    stream.write(ERASE_LINE + `${this.label} ${Math.floor(share * 100)}%`.slice(0, (stream.columns || 80) - 1));
  }

  clear(): void {
    if (this.isShown) this.stream.write(ERASE_LINE);
    this.isShown = false;
  }
}

/** Runs steps that each yield the share done, such as `TraceReader.read()`, under a progress line. */
export function runWithProgress(label: string, steps: Iterable<number>, stream?: NodeJS.WriteStream): void {
  const line = new ProgressLine(label, stream);
  try {
    for (const share of steps) line.update(share);
  } finally {
    line.clear();
  }
}
