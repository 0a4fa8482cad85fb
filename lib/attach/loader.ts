// The code that is evaluated in the target, and what it is asked to do.
import type { CheckedOptions } from '../capture/options';

export interface Order {
  /** `prepare` loads all that `start` needs, and changes nothing else. */
  action: 'prepare' | 'start' | 'stop';
  /** The command's socket for this process. It names the attachment, and its closing ends it. */
  socket: string;
  options: CheckedOptions;
  /** The trace is a temporary file, to be removed if the command dies. */
  isScratch: boolean;
  agent: string;
  version: string;
}

export interface Reply {
  /** The target's version of Node, if loopscope does not run on it. */
  unsupported?: string;
  /** This is no moment to load anything. */
  tryAgain?: true;
  error?: string;
  warning?: string;
}

/**
 * Runs in the target from its source text, on any Node, perhaps between two statements of the program.
 * It loads the agent by itself, so that the program's `require` hooks and cache never see it.
 */
function enter(order: Order): Reply {
  const [major, minor] = process.versions.node.split('.').map(Number);
  if (!(major > 22 || (major === 22 && minor >= 12) || (major === 20 && minor >= 19)))
    return { unsupported: process.versions.node };

  const key = Symbol.for(`loopscope.modules ${order.version}`);
  const modules: Map<string, object> = Reflect.get(process, key) || new Map();

  // A worker may still be starting. And a built-in module that is half loaded would spoil any that needs it.
  if (!modules.has(order.agent)) {
    const { stackTraceLimit, prepareStackTrace } = Error;
    Reflect.set(Error, 'stackTraceLimit', 200);
    Reflect.set(Error, 'prepareStackTrace', undefined);
    const stack = String(new Error().stack);
    Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
    Reflect.set(Error, 'prepareStackTrace', prepareStackTrace);
    if (!process.argv || !process.getBuiltinModule || stack.includes('node:internal/bootstrap/'))
      return { tryAgain: true };
  }
  const { isMainThread, parentPort } = process.getBuiltinModule('node:worker_threads');
  // Node's thread for module hooks never has a parent port, and spends its life blocked.
  if (!isMainThread && !parentPort) return { tryAgain: true };

  const { readFileSync } = process.getBuiltinModule('node:fs');
  const { dirname, join } = process.getBuiltinModule('node:path');
  const { compileFunction } = process.getBuiltinModule('node:vm');
  Reflect.defineProperty(process, key, { value: modules });

  function load(filename: string): object {
    const loaded = modules.get(filename);
    if (loaded) return loaded;
    const folder = dirname(filename);
    const find = (id: string): unknown =>
      id.startsWith('.') ? load(join(folder, `${id}.js`)) : process.getBuiltinModule(id);
    const run = compileFunction(readFileSync(filename, 'utf8'), ['exports', 'require', '__dirname'], { filename });
    const exported = {};
    modules.set(filename, exported);
    try {
      run(exported, find, folder);
    } catch (error) {
      modules.delete(filename);
      throw error;
    }
    return exported;
  }

  try {
    return (load(order.agent) as typeof import('./agent')).obey(order);
  } catch (error) {
    return { error: error instanceof Error ? error.message : String(error) };
  }
}

export const expressionFor = (order: Order): string => `(${enter})(${JSON.stringify(order)})`;

/** Where the main thread leaves its reply to `start`, since its inspector is closed and its loop may be stuck. */
export const replyFileOf = ({ socket }: Order): string => `${socket}.reply`;

/** Sent down the socket to the main thread: there may be workers that are not traced yet. */
export const FIND_WORKERS = 'w';
