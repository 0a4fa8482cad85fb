import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { HEADER_BYTES, readHeader } from '../../lib/format/chunk';
import { project } from './run';

/** The same run as another machine would have recorded it, `laterNs` later by the wall clock. */
export function onAnotherMachine(trace: Buffer, uptimeNs: bigint, laterNs: bigint, pid?: number) {
  const bytes = Buffer.from(trace);
  for (let at = 0; at < bytes.length; ) {
    const header = readHeader(bytes, at);
    bytes.writeBigUInt64LE(header.process ^ 1n, at + 16);
    bytes.writeUInt32LE(pid ?? header.pid, at + 24);
    [header.startNs, header.endNs, header.earliestNs].forEach((timeNs, index) => {
      bytes.writeBigUInt64LE(timeNs + uptimeNs, at + 40 + 8 * index);
    });
    bytes.writeBigInt64LE(header.wallOffsetNs - uptimeNs + laterNs, at + 64);
    bytes.writeUInt32LE((header.clockId ^ 1) >>> 0, at + 72);
    bytes.writeUInt32LE(crc32(bytes.subarray(at, at + HEADER_BYTES - 4)), at + HEADER_BYTES - 4);
    at += HEADER_BYTES + header.payloadBytes;
  }
  return bytes;
}

export function cat(...traces: Buffer[]) {
  const file = join(project(), 'fleet.loopscope');
  writeFileSync(file, Buffer.concat(traces));
  return file;
}
