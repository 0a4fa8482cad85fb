import type { Stack } from '../analysis/observer';
import type { Frame } from '../events';

/** With these full, the table takes about 50 MB of heap. */
const MAX_NODES = 400_000;
const MAX_FRAMES = 50_000;

/** The node of the empty stack. */
export const ROOT = 0;

/** A call tree that gives each distinct stack a number. A node is a frame called from its parent node. */
export class StackTable {
  readonly frames: Frame[] = [];
  /** By node. `frameOf` indexes `frames`. */
  readonly parentOf: number[] = [ROOT];
  readonly frameOf: number[] = [-1];
  readonly depthOf: number[] = [0];
  private isFull = false;

  private readonly frameIndexes = new Map<string, number>();
  private readonly seenFrames = new WeakMap<Frame, number>();
  private readonly children = new Map<number, number>();

  /** Once the table is full, a new stack is cut to the outer part of it that is known. */
  nodeOf(stack: Stack): number {
    let node = ROOT;
    for (let at = stack.length - 1; at >= 0; at--) {
      const frame = this.indexOf(stack[at]);
      const child = frame < 0 ? -1 : (this.children.get(node * MAX_FRAMES + frame) ?? this.addNode(node, frame));
      if (child < 0) {
        this.isFull = true;
        break;
      }
      node = child;
    }
    return node;
  }

  /** Indexes into `frames`, outermost first. */
  pathOf(node: number): number[] {
    const path: number[] = [];
    for (let link = node; link !== ROOT; link = this.parentOf[link]) path.push(this.frameOf[link]);
    return path.reverse();
  }

  /** The outer frames that two stacks share. */
  commonOf(first: number, second: number): number {
    let [left, right] = [first, second];
    while (left !== right) {
      if (this.depthOf[left] > this.depthOf[right]) left = this.parentOf[left];
      else right = this.parentOf[right];
    }
    return left;
  }

  /** What to tell the user. */
  notes(): string[] {
    return this.isFull
      ? ['the trace has too many distinct stacks, so later ones lost their inner frames; select a part of it']
      : [];
  }

  private addNode(parent: number, frame: number): number {
    const node = this.parentOf.length;
    if (node >= MAX_NODES) return -1;
    this.parentOf.push(parent);
    this.frameOf.push(frame);
    this.depthOf.push(this.depthOf[parent] + 1);
    this.children.set(parent * MAX_FRAMES + frame, node);
    return node;
  }

  private indexOf(frame: Frame): number {
    const seen = this.seenFrames.get(frame);
    if (seen !== undefined) return seen;
    const key = `${frame.line}:${frame.function}\n${frame.file}`;
    if (!this.frameIndexes.has(key) && this.frames.length < MAX_FRAMES)
      this.frameIndexes.set(key, this.frames.push(frame) - 1);
    const index = this.frameIndexes.get(key) ?? -1;
    this.seenFrames.set(frame, index);
    return index;
  }
}
