import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { expect, test } from 'vitest';
import { HEADER_BYTES, readHeader } from '../lib/format/chunk';
import { cli, MS, project, record } from './support/run';
import { eventsOf, reportOf } from './support/traces';

/** The same run as another machine would have recorded it, `laterNs` later by the wall clock. */
function onAnotherMachine(trace: Buffer, uptimeNs: bigint, laterNs: bigint, pid?: number) {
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

function cat(...traces: Buffer[]) {
  const file = join(project(), 'fleet.loopscope');
  writeFileSync(file, Buffer.concat(traces));
  return file;
}

test('traces of two machines, joined in either order, read as one on the wall clock', async () => {
  const file = await record("setTimeout(() => spin(300), 20); fs.stat('.', () => {});");
  const alone = reportOf(file);
  const first = readFileSync(file);
  const [uptimeNs, laterNs] = [200n * 86_400n * 10n ** 9n, 2000 * MS];

  // Containers often give every instance the same pid.
  const second = onAnotherMachine(first, uptimeNs, BigInt(laterNs));
  for (const joined of [cat(first, second), cat(second, first)]) {
    const report = reportOf(joined);
    expect(report).toMatchObject({ damaged: false, lostEvents: 0, durationNs: alone.durationNs + laterNs });
    expect(report.start).toEqual(alone.start);
    expect(report.loops.map((loop) => loop.delay)).toEqual([alone.loops[0].delay, alone.loops[0].delay]);
    expect(report.pools.map((pool) => pool.tasks['fs.stat'].count)).toEqual([1, 1]);
    const [finding] = report.findings;
    expect(finding).toMatchObject({ cause: alone.findings[0].cause, count: 2 * alone.findings[0].count });
    expect(finding.last.startNs).toBe(alone.findings[0].last.startNs + laterNs);
  }

  const fleet = cat(first, onAnotherMachine(first, uptimeNs, BigInt(laterNs), 7));
  expect((await eventsOf(fleet)).length).toBe(2 * (await eventsOf(file)).length);
  const { stdout, code } = await cli(['check', fleet, '--pid', '7', '--max-stall', '100ms']);
  expect(stdout).toMatch(/broken .* in pid 7, main thread/);
  expect(code).toBe(1);
});
