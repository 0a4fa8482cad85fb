import { LoopscopeError } from '../errors';

/** Loads an optional peer dependency, through a `require` that names it so that tools can follow. */
export function loadPeer<Exports>(name: string, load: () => Exports, alternative: string): Exports {
  try {
    return load();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'MODULE_NOT_FOUND') throw error;
    throw new LoopscopeError(`cannot find ${name}: run "npm install ${name}", or pass the "${alternative}" option`);
  }
}
