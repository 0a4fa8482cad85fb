// The packets that a Perfetto trace has millions of, written byte by byte. Each is
//
//   0a length | 50 01 (sequence 1) | 40 time | 5a length | 48 type | 58 track | other fields of TrackEvent
//   TracePacket                                TrackEvent
import type { Output } from '../output';

const BLOCK_BYTES = 2 ** 20;
/** More than any one method writes, but for `fields`. */
const MARGIN_BYTES = 64;

function sizeOf(value: number): number {
  return value < 0x80 ? 1 : 1 + sizeOf(Math.floor(value / 0x80));
}

/** Returns where the varint ends. `value` is whole and not negative. */
function putVarint(bytes: Uint8Array, position: number, value: number): number {
  let at = position;
  let rest = value;
  if (rest > 0x3fffffff) {
    const high = Math.floor(rest / 0x10000000);
    const low = (rest - high * 0x10000000) | 0;
    bytes[at++] = low | 0x80;
    bytes[at++] = (low >> 7) | 0x80;
    bytes[at++] = (low >> 14) | 0x80;
    bytes[at++] = (low >> 21) | 0x80;
    rest = high;
  }
  let small = rest | 0;
  for (; small > 0x7f; small >>= 7) bytes[at++] = small | 0x80;
  bytes[at++] = small;
  return at;
}

export class PacketBuffer {
  private bytes = Buffer.allocUnsafe(BLOCK_BYTES);
  private at = 0;
  /** Where the open packet starts, which is `at` if none is open, and where its TrackEvent's fields do. */
  private packetAt = 0;
  private eventAt = 0;

  constructor(private readonly output: Output) {}

  open(type: number, track: number, timeNs: number): void {
    this.reserve(0);
    const { bytes } = this;
    let { at } = this;
    bytes[at] = 0x0a;
    bytes[at + 2] = 0x50;
    bytes[at + 3] = 1;
    bytes[at + 4] = 0x40;
    at = putVarint(bytes, at + 5, timeNs);
    bytes[at] = 0x5a;
    this.eventAt = at + 2;
    bytes[at + 2] = 0x48;
    bytes[at + 3] = type;
    bytes[at + 4] = 0x58;
    this.at = putVarint(bytes, at + 5, track);
  }

  /** Fields that are encoded already. */
  fields(fields: Uint8Array): void {
    const { length } = fields;
    this.reserve(length);
    const { bytes, at } = this;
    for (let index = 0; index < length; index++) bytes[at + index] = fields[index];
    this.at = at + length;
  }

  /** debug_annotations (4), with name_iid (1) and int_value (4). */
  numberAnnotation(nameIid: number, value: number): void {
    this.reserve(0);
    const { bytes, at } = this;
    bytes[at] = 0x22;
    bytes[at + 2] = 0x08;
    const valueAt = putVarint(bytes, at + 3, nameIid);
    bytes[valueAt] = 0x20;
    this.at = putVarint(bytes, valueAt + 1, value);
    bytes[at + 1] = this.at - at - 2;
  }

  /** flow_ids (47) or terminating_flow_ids (48), each a fixed64. */
  flow(id: number, isLast: boolean): void {
    const { bytes, at } = this;
    bytes[at] = isLast ? 0x81 : 0xf9;
    bytes[at + 1] = isLast ? 0x03 : 0x02;
    bytes.writeUInt32LE(id >>> 0, at + 2);
    bytes.writeUInt32LE(Math.floor(id / 2 ** 32), at + 6);
    this.at = at + 10;
  }

  /** counter_value (30). */
  counterValue(value: number): void {
    const { bytes, at } = this;
    bytes[at] = 0xf0;
    bytes[at + 1] = 0x01;
    this.at = putVarint(bytes, at + 2, value);
  }

  close(): void {
    const { bytes, at, packetAt, eventAt } = this;
    if (at - packetAt - 2 < 0x80) {
      bytes[eventAt - 1] = at - eventAt;
      bytes[packetAt + 1] = at - packetAt - 2;
    } else {
      this.putLongLength(eventAt);
      this.putLongLength(packetAt + 2);
    }
    this.packetAt = this.at;
  }

  /** A whole packet, which goes ahead of the open one. */
  definition(packet: Uint8Array): void {
    this.reserve(packet.length);
    this.bytes.copyWithin(this.packetAt + packet.length, this.packetAt, this.at);
    this.bytes.set(packet, this.packetAt);
    this.move(packet.length);
  }

  /** Hands on the packets that are complete. */
  flush(roomBytes = 0): void {
    const { bytes, at, packetAt } = this;
    this.output.bytes(bytes.subarray(0, packetAt));
    this.bytes = Buffer.allocUnsafe(BLOCK_BYTES + at - packetAt + roomBytes);
    bytes.copy(this.bytes, 0, packetAt, at);
    this.move(-packetAt);
  }

  private reserve(length: number): void {
    if (this.at + length + MARGIN_BYTES > this.bytes.length) this.flush(length);
  }

  private move(by: number): void {
    this.at += by;
    this.packetAt += by;
    this.eventAt += by;
  }

  /** Only one byte was left for the length of the message at `messageAt`. */
  private putLongLength(messageAt: number): void {
    const length = this.at - messageAt;
    const extra = sizeOf(length) - 1;
    this.bytes.copyWithin(messageAt + extra, messageAt, this.at);
    putVarint(this.bytes, messageAt - 1, length);
    this.at += extra;
  }
}
