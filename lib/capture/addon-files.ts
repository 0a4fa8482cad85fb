// Where the addons are, for the loader and for whatever builds them.
import { existsSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { LoopscopeError } from '../errors';

/** By their targets in the build files. */
export const ADDON_FILES = {
  loopscope: 'loopscope.node',
  loopscope_v8: `loopscope-v8.${process.versions.modules}.node`,
} as const;

function usesMusl(): boolean {
  try {
    return process.platform === 'linux' && readFileSync('/proc/self/maps', 'utf8').includes('/ld-musl-');
  } catch {
    return false;
  }
}

/** musl may load an addon that was built for glibc and fail only later, so it is a platform of its own. */
export const platformName = (): string => `${process.platform}-${process.arch}${usesMusl() ? '-musl' : ''}`;

export function addonFolder(): string {
  if (process.env.LOOPSCOPE_ADDON_DIR) return resolve(process.env.LOOPSCOPE_ADDON_DIR);
  // A bundle has another __dirname, or none.
  if (typeof __dirname === 'string' && existsSync(join(__dirname, 'addon-files.js')))
    return resolve(__dirname, '../../prebuilds', platformName());
  throw new LoopscopeError(
    'loopscope has a native addon and cannot be bundled: mark it as external ' +
      "(esbuild: --external:loopscope; webpack: externals: [/^loopscope/], externalsType: 'commonjs')",
  );
}
