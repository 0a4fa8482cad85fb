import type { Range } from '../../analysis/context';

const FONT = '11px system-ui, sans-serif';
/** About the width of a letter in that font. Measuring each text would cost more than drawing it. */
const LETTER_WIDTH = 6.3;

const colours = new Map<string, string>();

/** The style sheet is the one place where colours are chosen. */
function colourOf(name: string): string {
  if (!colours.has(name))
    colours.set(name, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim());
  return colours.get(name) as string;
}

export const forgetColours = (): void => colours.clear();

/** Maps times to CSS pixels. */
export class Scale implements Range {
  readonly fromNs: number;
  readonly toNs: number;
  readonly pixelNs: number;

  constructor(
    { fromNs, toNs }: Range,
    readonly width: number,
  ) {
    this.fromNs = fromNs;
    this.toNs = toNs;
    this.pixelNs = Math.max(1, toNs - fromNs) / width;
  }

  x(timeNs: number): number {
    return (timeNs - this.fromNs) / this.pixelNs;
  }

  timeAt(x: number): number {
    return this.fromNs + x * this.pixelNs;
  }
}

/** One frame of one canvas. Colours are named by the style sheet's variables. */
export class Painter extends Scale {
  private colour = '';

  constructor(
    private readonly context: CanvasRenderingContext2D,
    range: Range,
    width: number,
    readonly height: number,
  ) {
    super(range, width);
    context.setTransform(context.canvas.width / width, 0, 0, context.canvas.height / height, 0, 0);
    context.clearRect(0, 0, width, height);
    context.font = FONT;
    context.textBaseline = 'middle';
  }

  box(colour: string, left: number, right: number, top: number, height: number): void {
    const x = Math.max(left, 0);
    this.use(colour);
    this.context.fillRect(x, top, Math.min(right, this.width) - x, height);
  }

  /** Writes as much of `text` as fits in the visible part of a box. */
  label(colour: string, text: string, left: number, right: number, middle: number): void {
    const x = Math.max(left, 0) + 4;
    const room = Math.min(right, this.width) - x - 2;
    const letters = Math.floor(room / LETTER_WIDTH);
    if (letters < Math.min(4, text.length)) return;
    this.use(colour);
    this.context.fillText(text.length > letters ? `${text.slice(0, letters - 1)}…` : text, x, middle + 0.5, room);
  }

  /** One bar for each pixel, from `bottomAt` to `topAt` as shares of the height. Equal neighbours are drawn as one. */
  bars(colour: string, topAt: (x: number) => number, bottomAt: (x: number) => number = () => 0): void {
    let [left, top, bottom] = [0, 0, 0];
    for (let x = 0; x <= this.width; x++) {
      const nextTop = x < this.width ? Math.round(topAt(x) * this.height) : 0;
      const nextBottom = x < this.width ? Math.round(bottomAt(x) * this.height) : 0;
      if (nextTop === top && nextBottom === bottom) continue;
      if (top > bottom) this.box(colour, left, x, this.height - top, top - bottom);
      left = x;
      top = nextTop;
      bottom = nextBottom;
    }
  }

  private use(colour: string): void {
    if (colour !== this.colour) this.context.fillStyle = colourOf(colour);
    this.colour = colour;
  }
}
