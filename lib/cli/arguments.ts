// Checks of what a user has typed.
import { statSync } from 'node:fs';
import { LoopscopeError } from '../errors';

export function parsePid(text: string): number {
  if (!/^\s*[1-9]\d{0,8}\s*$/.test(text)) throw new LoopscopeError(`"${text}" is not a process id`);
  return Number(text);
}

/** Throws if writing to `output` would destroy `input`, under any of its names. */
export function refuseToOverwrite(input: string, output: string): void {
  const [source, target] = [input, output].map((path) => {
    try {
      return statSync(path, { bigint: true });
    } catch {
      return undefined; // Opening it will say what is wrong.
    }
  });
  if (source && target && source.dev === target.dev && source.ino === target.ino) {
    throw new LoopscopeError(`${output} is the input: choose another name for the output`);
  }
}
