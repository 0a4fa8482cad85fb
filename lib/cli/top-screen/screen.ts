// Takes over the terminal, and gives it back as it was.
import { styleText } from 'node:util';
import type { Line } from './layout';

/** The alternate screen, no cursor, and no wrapping: a wide character must not push a line onto the next. */
const ENTER = '\x1b[?1049h\x1b[?25l\x1b[?7l';
const LEAVE = '\x1b[?7h\x1b[?25h\x1b[?1049l';
const HOME = '\x1b[H';
const CLEAR_LINE = '\x1b[2K';
const CLEAR_BELOW = '\x1b[J';
/** q, Ctrl-C and Ctrl-D. */
const QUIT_KEYS = ['q', 'Q', '\x03', '\x04'];

export function styled({ text, style }: Line): string {
  return style ? styleText(style, text, { stream: process.stdout }) : text;
}

function cutTo(line: Line, width: number): Line {
  const characters = [...line.text];
  if (characters.length > width) return { ...line, text: `${characters.slice(0, width - 1).join('')}…` };
  return line.style === 'inverse' ? { ...line, text: line.text.padEnd(width) } : line;
}

export class Screen {
  private layOut: (height: number) => Line[] = () => [];

  constructor(private readonly onQuit: () => void) {
    process.stdout.on('resize', this.draw).write(ENTER);
    process.on('exit', this.close);
    if (process.stdin.isTTY) process.stdin.setRawMode(true).on('data', this.onKeys);
  }

  /** `layOut` is called again whenever the terminal changes size. */
  show(layOut: (height: number) => Line[]): void {
    this.layOut = layOut;
    this.draw();
  }

  readonly close = (): void => {
    process.off('exit', this.close);
    process.stdout.off('resize', this.draw).write(LEAVE);
    if (process.stdin.isTTY) process.stdin.off('data', this.onKeys).setRawMode(false).pause();
  };

  private readonly onKeys = (keys: Buffer): void => {
    if (QUIT_KEYS.some((key) => keys.includes(key))) this.onQuit();
  };

  private readonly draw = (): void => {
    // A container's terminal may have no size at first.
    const [width, height] = [process.stdout.columns || 80, process.stdout.rows || 24];
    const lines = [...this.layOut(height - 1), { text: 'q to quit', style: 'dim' } as const];
    const rows = lines.map((line) => CLEAR_LINE + styled(cutTo(line, width)));
    process.stdout.write(HOME + rows.join('\r\n') + CLEAR_BELOW);
  };
}
