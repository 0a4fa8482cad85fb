import { readFileSync, statSync } from 'node:fs';
import { SourceMap } from 'node:module';
import { isAbsolute } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import type { Frame } from '../events';
import type { RawStack } from '../format/records';
import { isDependency } from './frames';
import type { Stack } from './observer';

const MAX_FILE_BYTES = 64 * 2 ** 20;
const MAX_CACHED_FRAMES = 50_000;

interface MappedScript {
  map: SourceMap;
  /** What the map's sources are relative to. */
  base: URL;
  /** The script as it ran, if it is on disk. */
  lines?: string[];
}

function readSmallFile(path: string | URL): string {
  const status = statSync(path);
  if (!status.isFile() || status.size > MAX_FILE_BYTES) throw new RangeError('not a small file');
  return readFileSync(path, 'utf8');
}

function parseMap(json: string, location: URL): MappedScript {
  const payload = JSON.parse(json);
  const root = payload.sourceRoot ? String(payload.sourceRoot).replace(/\/?$/, '/') : '';
  return { map: new SourceMap(payload), base: new URL(root, location) };
}

function mapOnDisk(file: string): MappedScript | undefined {
  const script = readSmallFile(file);
  const link = /^=(\S+)/.exec(script.slice(script.lastIndexOf('# sourceMappingURL') + 18))?.[1];
  if (!link || !script.includes('# sourceMappingURL')) return undefined;
  const scriptUrl = pathToFileURL(file);
  const mapped = link.startsWith('data:')
    ? parseMap(Buffer.from(link.slice(link.indexOf(',') + 1), 'base64').toString(), scriptUrl)
    : parseMap(readSmallFile(new URL(link, scriptUrl)), new URL(link, scriptUrl));
  return { ...mapped, lines: script.split('\n') };
}

/** A script or a map that is missing or broken leaves its frames as V8 gave them. */
function unlessBroken<Result>(attempt: () => Result): Result | undefined {
  try {
    return attempt();
  } catch {
    return undefined;
  }
}

const pathOf = (file: string): string =>
  file.startsWith('file:') ? (unlessBroken(() => fileURLToPath(file)) ?? file) : file;

function follow(script: MappedScript, raw: RawStack, frame: Frame): Frame {
  const entry = script.map.findEntry(raw.line - 1, Math.max(0, raw.column - 1));
  if (!('originalSource' in entry) || entry.originalSource === undefined) return frame;
  const source = new URL(entry.originalSource, script.base);
  return {
    function: originalName(script, raw) ?? frame.function,
    file: source.protocol === 'file:' ? fileURLToPath(source) : entry.originalSource,
    line: entry.originalLine + 1,
  };
}

/** The profiler points at a function's parameters. If a minifier renamed it, the map names the word before them. */
function originalName({ map, lines }: MappedScript, raw: RawStack): string | undefined {
  const column = raw.column - 1 - raw.function.length;
  if (!raw.function || column < 0 || !lines?.[raw.line - 1]?.startsWith(`${raw.function}(`, column)) return undefined;
  const entry = map.findEntry(raw.line - 1, column);
  return 'generatedColumn' in entry && entry.generatedColumn === column ? (entry as { name?: string }).name : undefined;
}

/** Turns V8's frames into users' frames: paths for URLs, and original lines for compiled ones. */
export class StackResolver {
  private readonly scripts = new Map<string, MappedScript | undefined>();
  private readonly frames = new Map<string, Frame>();
  private readonly stacks = new WeakMap<RawStack, Stack>();

  /** A map that the trace carries, for a script that was compiled in memory. */
  addMap(file: string, json: string): void {
    const path = pathOf(file);
    const script = unlessBroken(() => parseMap(json, pathToFileURL(path)));
    if (!script || this.scripts.get(path)) return;
    this.scripts.set(path, script);
    this.frames.clear();
  }

  resolve(raw: RawStack): Stack {
    const known = this.stacks.get(raw);
    if (known) return known;
    const stack: Frame[] = [];
    for (let link: RawStack | undefined = raw; link; link = link.caller) stack.push(this.frameOf(link));
    this.stacks.set(raw, stack);
    return stack;
  }

  private frameOf(raw: RawStack): Frame {
    const key = `${raw.line}:${raw.column}:${raw.function}\n${raw.file}`;
    const known = this.frames.get(key);
    if (known) return known;
    const asRun: Frame = { function: raw.function || '(anonymous)', file: pathOf(raw.file), line: raw.line };
    const script = raw.line > 0 ? this.scriptOf(asRun) : undefined;
    const frame = (script && unlessBroken(() => follow(script, raw, asRun))) ?? asRun;
    if (this.frames.size >= MAX_CACHED_FRAMES) this.frames.clear();
    this.frames.set(key, frame);
    return frame;
  }

  private scriptOf(frame: Frame): MappedScript | undefined {
    if (!isAbsolute(frame.file) || isDependency(frame)) return undefined;
    if (!this.scripts.has(frame.file))
      this.scripts.set(
        frame.file,
        unlessBroken(() => mapOnDisk(frame.file)),
      );
    return this.scripts.get(frame.file);
  }
}
