// Loads the two addons, and declares what native/addon.cc and native/v8/addon.cc export.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { LoopscopeError } from '../errors';
import { ADDON_FILES, addonFolder, platformName } from './addon-files';

export interface NativeOptions {
  stallThresholdUs: number;
  profile: boolean;
  microtasks: boolean;
  allPhases: boolean;
  portable: boolean;
  inScript: boolean;
  loading: boolean;
  threadId: number;
}

export interface NativeFileOptions {
  path: string;
  append: boolean;
  maxBytes: number;
  /** 0 unless it is a flight recorder. */
  keepNs: number;
  keepBytes: number;
}

export interface NativeFile {
  readonly canBeReadBack: boolean;
  readonly sizeAtOpen: number;
  save(): void;
  /** 0, OVER_BUDGET, or libuv's negative number for the first failure. */
  error(): number;
  droppedEvents(): number;
  /** Blocks for at most `limitMs`. */
  waitUntilWritten(limitMs: number): boolean;
}

export const OVER_BUDGET = 1;
export const Delivery = { none: 0, lazy: 1, eager: 2 } as const;

export interface NativePool {
  /** 0 if it is unknown. */
  size: number;
  queued: number;
  running: number;
  peakQueued: number;
  countsEarlierTasks: boolean;
}

export interface NativeSubscription {
  readonly originNs: bigint;
  readonly process: bigint;
  readonly stream: number;
  readonly flags: number;
  readonly cycleCounter: boolean;
  readonly file?: NativeFile;
  pool(): NativePool | undefined;
  setDelivery(delivery: number): void;
  /** The chunks that have gathered for live delivery. */
  take(): Buffer;
  stop(isInterrupt: boolean): void;
}

export interface Core {
  /** A number is libuv's, for a file that cannot be opened. */
  start(
    options: NativeOptions,
    file: NativeFileOptions | undefined,
    probes: unknown,
    onWake: () => void,
  ): NativeSubscription | number;
  phase(): number;
  isMainThread(): boolean;
  hasPolled(): boolean;
  /** Seals this loop's chunk, so that every receiver has all that has happened. */
  flush(settleNow: boolean): void;
  mark(name: string): void;
  /** The time that has just passed was loopscope's own. */
  recordOverhead(durationNs: number): void;
  enterScript(isFinal: boolean): void;
  beginTickDrain(): void;
}

export interface V8Addon {
  readonly factory: unknown;
  inMicrotasks(): boolean;
}

export interface Addons {
  core: Core;
  /** A string says why there is none. */
  v8: V8Addon | string;
}

const HOW_TO_BUILD = 'build it from source with "npx loopscope build"';

function load<Exports>(path: string): Exports {
  const addon = { exports: {} };
  process.dlopen(addon, path);
  return addon.exports as Exports;
}

const firstLine = (error: unknown): string => String((error as Error).message).split('\n')[0];

function loadCore(folder: string): Core {
  const path = join(folder, ADDON_FILES.loopscope);
  try {
    return load(path);
  } catch (error) {
    if ((error as { code?: string }).code === 'LOOPSCOPE_TWO_COPIES') throw new LoopscopeError(firstLine(error));
    const place = process.env.LOOPSCOPE_ADDON_DIR ? ` in LOOPSCOPE_ADDON_DIR (${folder})` : '';
    const problem = existsSync(path)
      ? `the addon for ${platformName()} does not load here (${firstLine(error)})`
      : `there is no addon for ${platformName()}${place}`;
    throw new LoopscopeError(`${problem}; ${HOW_TO_BUILD}`);
  }
}

function loadV8(folder: string): V8Addon | string {
  const path = join(folder, ADDON_FILES.loopscope_v8);
  if (!existsSync(path)) return `there is no V8 addon for Node ${process.versions.node}; ${HOW_TO_BUILD}`;
  try {
    return load(path);
  } catch (error) {
    return `the V8 addon does not load here (${firstLine(error)}); ${HOW_TO_BUILD}`;
  }
}

let addons: Addons | undefined;

export function loadAddons(): Addons {
  if (addons) return addons;
  const folder = addonFolder();
  addons = { core: loadCore(folder), v8: loadV8(folder) };
  return addons;
}
