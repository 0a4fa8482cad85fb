import { join, sep } from 'node:path';
import type { Frame } from '../events';

const OWN_FOLDER = join(__dirname, '..') + sep;

/** Native functions, Node's own modules, and loopscope. */
export function isRuntime({ file }: Frame): boolean {
  return (
    file === '' ||
    file.startsWith('node:') ||
    file.startsWith(OWN_FOLDER) ||
    /node_modules[\\/]loopscope[\\/]/.test(file)
  );
}

/** Like a package, WebAssembly and a nameless `vm` script are blamed only when no code of the user's called them. */
export function isDependency(frame: Frame): boolean {
  return /(^|[\\/])node_modules[\\/]|^wasm:|^evalmachine\./.test(frame.file) && !isRuntime(frame);
}

export function isUsers(frame: Frame): boolean {
  return !isRuntime(frame) && !isDependency(frame);
}

/** Equal for frames of one function. Only its line tells an anonymous one from its neighbours. */
export function functionKey(frame: Frame): string {
  return `${frame.function}\n${frame.file}\n${frame.function === '(anonymous)' ? frame.line : ''}`;
}
