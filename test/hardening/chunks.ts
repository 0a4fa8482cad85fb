// Takes a trace apart and puts it together again, by the file format and without the reader's help.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { ROOT } from '../support/run';

export const VERSION_1 = join(ROOT, 'test/hardening/version-1.trace');
export const HEADER_BYTES = 96;

export function chunksOf(file: string) {
  const chunks: Buffer[] = [];
  for (let rest = readFileSync(file); rest.length > 0; rest = rest.subarray(chunks.at(-1).length))
    chunks.push(rest.subarray(0, HEADER_BYTES + rest.readUInt32LE(8)));
  return chunks;
}

/** A copy of the chunk whose length and checksums are right, whatever else has been done to it. */
export function resealed(original: Buffer, payloadBytes = original.length - HEADER_BYTES) {
  const chunk = Buffer.from(original);
  chunk.writeUInt32LE(payloadBytes, 8);
  chunk.writeUInt32LE(crc32(chunk.subarray(HEADER_BYTES)), 12);
  chunk.writeUInt32LE(crc32(chunk.subarray(0, HEADER_BYTES - 4)), HEADER_BYTES - 4);
  return chunk;
}

export function varints(...values: Array<number | bigint>) {
  const bytes = [];
  for (let value of values.map(BigInt)) {
    for (; value >= 128n; value >>= 7n) bytes.push(Number(value & 127n) | 128);
    bytes.push(Number(value));
  }
  return Buffer.from(bytes);
}
