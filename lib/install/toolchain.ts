// What building in a checkout and building an installed package have in common.
import { copyFileSync, existsSync, mkdirSync, renameSync } from 'node:fs';
import { dirname, join } from 'node:path';

/** For node-gyp and cmake-js. Node's own headers, where they are installed beside it, save a download. */
export function buildEnvironment(): NodeJS.ProcessEnv {
  const prefix = dirname(dirname(process.execPath));
  const hasHeaders = existsSync(join(prefix, 'include/node/node.h'));
  return hasHeaders ? { ...process.env, npm_config_nodedir: prefix } : process.env;
}

/** Writing over an addon would crash any process that has it loaded, so it is replaced. */
export function placeAddon(built: string, destination: string): void {
  mkdirSync(dirname(destination), { recursive: true });
  copyFileSync(built, `${destination}.new`);
  renameSync(`${destination}.new`, destination);
}
