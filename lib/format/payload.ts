import { type Note, type RawStack, Tag } from './records';

/** A payload that passed its checksum but that no version of the writer could have made. */
export class MalformedChunk extends Error {}

const MAX_STACK_DEPTH = 1024;
const MAX_NOTE_VALUES = 64;
/** libuv's own limit. */
export const MAX_POOL_THREADS = 1024;

/** Reads one chunk's payload, and keeps the strings and stacks that it defines. */
export class Payload {
  position = 0;
  private readonly texts: string[] = [''];
  private readonly stacks: Array<RawStack | undefined> = [undefined];

  constructor(
    readonly bytes: Buffer,
    readonly startNs: number,
  ) {}

  varint(): number {
    const bytes = this.bytes;
    let position = this.position;
    let value = 0;
    // Four bytes fit a small integer; longer values are rare and take the slow way.
    for (let shift = 0; shift < 28 && position < bytes.length; shift += 7) {
      const byte = bytes[position++];
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) {
        this.position = position;
        return value;
      }
    }
    return this.longVarint(value, position);
  }

  private longVarint(lowBits: number, from: number): number {
    let value = lowBits;
    for (let position = from, scale = 2 ** 28; position < this.bytes.length && scale <= 2 ** 63; scale *= 128) {
      const byte = this.bytes[position++];
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) {
        this.position = position;
        return value;
      }
    }
    throw new MalformedChunk();
  }

  signed(): number {
    const isNegative = this.bytes[this.position] & 1; // A double loses the low bits of a long value.
    const value = this.varint();
    return isNegative ? -(value + 1) / 2 : value / 2;
  }

  text(index: number): string {
    if (index >= this.texts.length) throw new MalformedChunk();
    return this.texts[index];
  }

  private stack(): RawStack | undefined {
    const index = this.varint();
    if (index >= this.stacks.length) throw new MalformedChunk();
    return this.stacks[index];
  }

  /** Reads the rest of a tagged record. Definitions are kept, and give no note. */
  tagged(tag: number): Note | undefined {
    if (tag === Tag.string) {
      const end = this.varint() + this.position;
      if (end > this.bytes.length) throw new MalformedChunk();
      this.texts.push(this.bytes.toString('utf8', this.position, end));
      this.position = end;
      return undefined;
    }
    if (tag === Tag.frame) {
      const caller = this.stack();
      const depth = (caller?.depth ?? 0) + 1;
      if (depth > MAX_STACK_DEPTH) throw new MalformedChunk();
      const name = this.text(this.varint());
      this.stacks.push({
        function: name,
        file: this.text(this.varint()),
        line: this.varint(),
        column: this.varint(),
        caller,
        depth,
      });
      return undefined;
    }
    const timeNs = this.startNs + this.signed();
    const text = this.text(this.varint());
    const stack = this.stack();
    const count = this.varint();
    if (count > MAX_NOTE_VALUES) throw new MalformedChunk();
    const values: number[] = [];
    while (values.length < count) values.push(this.varint());
    if (count < (VALUE_COUNTS[tag] ?? 0)) throw new MalformedChunk();
    if ((tag === Tag.poolState || tag === Tag.outstanding) && values[0] > MAX_POOL_THREADS) throw new MalformedChunk();
    return { tag, timeNs, text, stack, values };
  }
}

const VALUE_COUNTS: Readonly<Record<number, number>> = {
  [Tag.gc]: 3,
  [Tag.drain]: 2,
  [Tag.sample]: 1,
  [Tag.probe]: 7,
  [Tag.usage]: 4,
  [Tag.overslept]: 1,
  [Tag.overhead]: 1,
  [Tag.dropped]: 1,
  [Tag.site]: 1,
  [Tag.poolState]: 7,
  [Tag.outstanding]: 4,
};
