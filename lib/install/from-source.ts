// Builds the addons of an installed package, which has no install script and no binding.gyp of its own.
import { spawnSync } from 'node:child_process';
import { accessSync, constants, cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { ADDON_FILES, addonFolder } from '../capture/addon-files';
import { describeFailure, LoopscopeError } from '../errors';
import { buildEnvironment, placeAddon } from './toolchain';

const ROOT = join(__dirname, '../..');

/** The one that npx names, or the one inside the npm that came with Node. */
function findNodeGyp(): string {
  const inNpm = 'node_modules/npm/node_modules/node-gyp/bin/node-gyp.js';
  const bin = dirname(process.execPath);
  const places = [process.env.npm_config_node_gyp, join(bin, '../lib', inNpm), join(bin, inNpm)];
  const found = places.find((path) => path && existsSync(path));
  if (!found) throw new LoopscopeError('cannot find node-gyp, which comes with npm: run "npx loopscope build"');
  return found;
}

function checkWritable(folder: string): void {
  try {
    mkdirSync(folder, { recursive: true });
    accessSync(folder, constants.W_OK);
  } catch (error) {
    throw new LoopscopeError(
      `cannot write ${folder}: ${describeFailure(error)}; set LOOPSCOPE_ADDON_DIR to another folder, now and when tracing`,
    );
  }
}

/** Returns the folder that has them. It compiles in a temporary one, since make cannot take a path with a space. */
export function buildFromSource(): string {
  const [folder, nodeGyp] = [addonFolder(), findNodeGyp()];
  checkWritable(folder);
  const work = mkdtempSync(join(tmpdir(), 'loopscope-build-'));
  try {
    for (const path of ['native', 'scripts/sources.mjs'])
      cpSync(join(ROOT, path), join(work, path), { recursive: true });
    const headers = dirname(require.resolve('node-addon-api'));
    cpSync(headers, join(work, 'node_modules/node-addon-api'), { recursive: true });
    writeFileSync(join(work, 'binding.gyp'), JSON.stringify({ includes: ['native/addons.gypi'] }));
    const { status } = spawnSync(process.execPath, [nodeGyp, 'rebuild', '--jobs', 'max', '--loglevel', 'error'], {
      cwd: work,
      env: buildEnvironment(),
      stdio: ['ignore', process.stderr, process.stderr],
    });
    if (status !== 0)
      throw new LoopscopeError('the build failed, as shown above; it needs Python 3, make and a C++20 compiler');
    for (const [target, file] of Object.entries(ADDON_FILES))
      placeAddon(join(work, 'build/Release', `${target}.node`), join(folder, file));
    return folder;
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
}
