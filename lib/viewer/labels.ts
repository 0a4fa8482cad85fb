import { isDependency, isRuntime } from '../analysis/frames';
import type { Frame } from '../events';
import { describeFrame, plainText } from '../report/terminal';
import type { Label, Tone } from './data';

const MAX_TEXT_LENGTH = 400;

/** Users' text as the page shows it: of a bounded length, and with nothing in it that reorders a line. */
export function pageText(text: string): string {
  return plainText(text.length > MAX_TEXT_LENGTH ? `${text.slice(0, MAX_TEXT_LENGTH)}…` : text);
}

export function frameLabel(frame: Frame): Label {
  const tone = isRuntime(frame) ? 'runtime' : isDependency(frame) ? 'dependency' : 'user';
  return { name: pageText(frame.function), title: pageText(describeFrame(frame)), tone };
}

/** Numbers the page's labels, each once. */
export class Labels {
  readonly list: Label[] = [];
  private readonly indexes = new Map<string, number>();
  private readonly frames = new WeakMap<Frame, number>();

  ofName(name: string, tone: Tone): number {
    return this.indexes.get(`${tone} ${name}`) ?? this.add({ name: pageText(name), title: pageText(name), tone });
  }

  ofFrame(frame: Frame): number {
    if (!this.frames.has(frame)) this.frames.set(frame, this.add(frameLabel(frame)));
    return this.frames.get(frame) as number;
  }

  private add(label: Label): number {
    const key = `${label.tone} ${label.title}`;
    if (!this.indexes.has(key)) this.indexes.set(key, this.list.push(label) - 1);
    return this.indexes.get(key) as number;
  }
}
