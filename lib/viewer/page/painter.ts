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
  private readonly pending = { left: 0, right: Number.NaN, top: 0, height: 0 };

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

  /** A box that carries on the one before is drawn with it: filling rectangles is most of a frame's cost. */
  box(colour: string, left: number, right: number, top: number, height: number): void {
    const { pending } = this;
    if (left !== pending.right || top !== pending.top || height !== pending.height || colour !== this.colour) {
      this.use(colour);
      pending.left = Math.max(left, 0);
      pending.top = top;
      pending.height = height;
    }
    pending.right = Math.min(right, this.width);
  }

  /** Call it once all is drawn. */
  flush(): void {
    const { left, right, top, height } = this.pending;
    if (right > left && height > 0) this.context.fillRect(left, top, right - left, height);
    this.pending.right = Number.NaN;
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

  /** One bar for each pixel, from `bottomAt` to `topAt` as shares of the height. */
  bars(colour: string, topAt: (x: number) => number, bottomAt: (x: number) => number = () => 0): void {
    for (let x = 0; x < this.width; x++) {
      const top = Math.round(topAt(x) * this.height);
      const bottom = Math.round(bottomAt(x) * this.height);
      if (top > bottom) this.box(colour, x, x + 1, this.height - top, top - bottom);
    }
  }

  private use(colour: string): void {
    this.flush();
    if (colour !== this.colour) this.context.fillStyle = colourOf(colour);
    this.colour = colour;
  }
}
