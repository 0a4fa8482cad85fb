// `node --require loopscope/register`: records every thread that loads it, set by LOOPSCOPE_* variables.
import { isMainThread, parentPort } from 'node:worker_threads';
import { readEnvironment } from './capture/environment';
import { checkOptions } from './capture/options';
import { Session, warn } from './capture/session';

const REGISTERED = Symbol.for('loopscope.registered');

/** A package manager that only starts the real program is not what anyone wants a report on. */
function isLauncher(): boolean {
  const [, script = '', ...words] = process.argv;
  const tool = /[\\/](npm|npx|pnpm|yarn)(-cli)?(\.c?js)?$/.exec(script)?.[1];
  return (
    tool === 'npx' ||
    (tool !== undefined && words.some((word) => /^(start|test|t|run|run-script|exec|dev)$/.test(word)))
  );
}

/** Node's thread for module hooks runs preloads too, and spends its life blocked. */
const isHooksThread = !isMainThread && parentPort === null;

if (!(REGISTERED in process) && !isHooksThread && !isLauncher()) {
  Object.defineProperty(process, REGISTERED, { value: true });
  try {
    const { options, misspelt } = readEnvironment(process.env);
    if (isMainThread) misspelt.forEach(warn);
    new Session(checkOptions({ ...options, append: true }));
  } catch (error) {
    warn(`not recording: ${(error as Error).message}`);
  }
}
