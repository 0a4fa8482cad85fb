// Tells Node from other programs without running anything, by the executable's dynamic symbols.
import { closeSync, openSync, readSync } from 'node:fs';
import { threadsOf, unlessGone } from './procfs';

/** `node::Start(int, char**)`, which Node's executable exports, or imports from libnode. */
const ENTRY_POINT = '_ZN4node5StartEiPPc\0';
/** The start of a 64-bit little-endian ELF file. */
const ELF_IDENTITY = Buffer.from('\x7fELF\x02\x01', 'latin1');
const SECTION_BYTES = 64;
const SHT_DYNSYM = 11;
const MAX_NAMES_BYTES = 64 * 2 ** 20;

function hasEntryPoint(fd: number): boolean {
  const read = (at: bigint, length: number): Buffer => {
    const bytes = Buffer.allocUnsafe(length);
    return bytes.subarray(0, readSync(fd, bytes, 0, length, at));
  };
  const header = read(0n, 64);
  if (!header.subarray(0, ELF_IDENTITY.length).equals(ELF_IDENTITY)) return false;
  const count = header.readUInt16LE(0x3c);
  const table = read(header.readBigUInt64LE(0x28), count * SECTION_BYTES);
  const sections = Array.from({ length: count }, (_, index) => table.subarray(index * SECTION_BYTES));
  const symbols = sections.find((section) => section.readUInt32LE(4) === SHT_DYNSYM);
  if (!symbols) return false;
  const names = sections[symbols.readUInt32LE(0x28)];
  const length = Math.min(Number(names.readBigUInt64LE(0x20)), MAX_NAMES_BYTES);
  return read(names.readBigUInt64LE(0x18), length).includes(ENTRY_POINT);
}

/** A child of Node's that is about to become some other program has Node's executable too, but only one thread. */
export function runsNode(pid: number): boolean {
  if (threadsOf(pid).length < 2) return false;
  return unlessGone(() => {
    const fd = openSync(`/proc/${pid}/exe`, 'r');
    try {
      return hasEntryPoint(fd);
    } finally {
      closeSync(fd);
    }
  }, false);
}
