import type { Range } from '../../analysis/context';
import { type Details, showDetails } from './details';
import { element } from './dom';
import { Painter, Scale } from './painter';

/** One strip of a chart over time. */
export interface Track {
  name: string;
  /** Under the name: the top of its scale, say. */
  note?: string;
  height: number;
  draw(painter: Painter): void;
  describe?(timeNs: number, y: number, scale: Scale): Details | undefined;
}

interface Row {
  track: Track;
  canvas: HTMLCanvasElement;
}

/** Tracks that share a range. Only those in sight have pixels and are drawn, so their number costs little. */
export class TrackList {
  readonly root = element('div.tracks');
  private readonly rows = new Map<EventTarget | null, Row>();
  private readonly inSight = new Set<Row>();
  private width = 0;
  private readonly sight = new IntersectionObserver((entries) => this.onSight(entries), { rootMargin: '100px' });
  /** Lies over the canvases, for what marks a range or a moment. */
  readonly overlay = element('div.overlay');

  constructor(private readonly range: Range) {
    this.root.append(this.overlay);
    new ResizeObserver(() => {
      this.width = this.overlay.clientWidth;
      this.draw();
    }).observe(this.overlay);
    this.root.addEventListener('pointermove', (event) =>
      showDetails(event.buttons ? undefined : this.detailsAt(event), event.clientX, event.clientY),
    );
    this.root.addEventListener('pointerleave', () => showDetails(undefined));
  }

  add(track: Track, parent: HTMLElement = this.root): HTMLElement {
    const canvas = Object.assign(element('canvas'), {
      width: 0,
      height: 0,
      role: 'img',
      ariaLabel: track.name || 'time',
    });
    canvas.style.height = `${track.height}px`;
    this.rows.set(canvas, { track, canvas });
    this.sight.observe(canvas);
    const name = element('div.name', track.name, track.note !== undefined && element('small', track.note));
    return parent.appendChild(element('div.track', name, canvas));
  }

  clear(): void {
    this.sight.disconnect();
    this.rows.clear();
    this.inSight.clear();
    this.root.replaceChildren(this.overlay);
  }

  draw(): void {
    for (const row of this.inSight) this.drawRow(row);
  }

  /** How far across the canvases the pointer is, from 0 to 1. */
  shareAt({ clientX }: MouseEvent): number {
    const { left, width } = this.overlay.getBoundingClientRect();
    return Math.min(1, Math.max(0, (clientX - left) / width));
  }

  detailsAt(event: MouseEvent): Details | undefined {
    const row = this.rows.get(document.elementFromPoint(event.clientX, event.clientY));
    if (!row) return undefined;
    const scale = new Scale(this.range, this.width);
    const y = event.clientY - row.canvas.getBoundingClientRect().top;
    return row.track.describe?.(scale.timeAt(this.shareAt(event) * this.width), y, scale);
  }

  /** `begin` is told where a drag starts, and gives the function that follows it. */
  onDrag(begin: (share: number) => (share: number) => void): void {
    const { root } = this;
    root.onpointerdown = (down) => {
      if (down.button !== 0 || !this.rows.has(down.target)) return;
      const follow = begin(this.shareAt(down));
      root.setPointerCapture(down.pointerId);
      root.onpointermove = (move) => {
        if (root.classList.contains('dragging') || Math.abs(move.clientX - down.clientX) > 2) {
          root.classList.add('dragging');
          follow(this.shareAt(move));
        }
      };
    };
    root.onpointerup = root.onpointercancel = () => {
      root.onpointermove = null;
      root.classList.remove('dragging');
    };
  }

  private onSight(entries: IntersectionObserverEntry[]): void {
    for (const { target, isIntersecting } of entries) {
      const row = this.rows.get(target);
      if (!row) continue;
      if (isIntersecting) {
        this.inSight.add(row);
        this.drawRow(row);
      } else {
        this.inSight.delete(row);
        row.canvas.width = 0;
      }
    }
  }

  private drawRow({ track, canvas }: Row): void {
    const [width, height] = [this.width, track.height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = width > 0 && canvas.getContext('2d');
    if (!context) return;
    const painter = new Painter(context, this.range, this.width, track.height);
    track.draw(painter);
    painter.flush();
  }
}
