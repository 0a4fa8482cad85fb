// The LOOPSCOPE_* variables, which set `loopscope/register`.
import { LoopscopeError } from '../errors';
import { MEGABYTE, MS, parseDuration, parseSize, SECOND } from '../units';
import { closestName, type TraceOptions } from './options';

function parseSwitch(text: string, what: string): boolean {
  if (/^(1|true|yes|on)$/i.test(text)) return true;
  if (/^(0|false|no|off)$/i.test(text)) return false;
  throw new LoopscopeError(`${what}: "${text}" is neither 1 nor 0`);
}

/** How each setting's text becomes options. `what` names it in an error. Commands use these too. */
export const SETTINGS = {
  LOOPSCOPE_FILE: (text) => ({ file: text }),
  LOOPSCOPE_STALL_THRESHOLD: (text, what) => ({ stallThresholdMs: parseDuration(text, what) / MS }),
  LOOPSCOPE_PROFILE: (text, what) => ({ profile: parseSwitch(text, what) }),
  LOOPSCOPE_MICROTASKS: (text, what) => ({ microtasks: parseSwitch(text, what) }),
  LOOPSCOPE_ALL_PHASES: (text, what) => ({ allPhases: parseSwitch(text, what) }),
  LOOPSCOPE_PORTABLE: (text, what) => ({ portable: parseSwitch(text, what) }),
  LOOPSCOPE_MAX_SIZE: (text, what) => ({ maxFileMegabytes: parseSize(text, what) / MEGABYTE }),
  LOOPSCOPE_KEEP: (text, what) => ({ keepSeconds: parseDuration(text, what) / SECOND }),
  LOOPSCOPE_KEEP_SIZE: (text, what) => ({ keepMegabytes: parseSize(text, what) / MEGABYTE }),
} satisfies Record<string, (text: string, what: string) => TraceOptions>;

export type Setting = keyof typeof SETTINGS;

/** `misspelt` has a message for each variable that looks like one of ours but is not. */
export function readEnvironment(environment: NodeJS.ProcessEnv): { options: TraceOptions; misspelt: string[] } {
  const options: TraceOptions = { file: 'loopscope-{pid}.loopscope', profile: true };
  const misspelt: string[] = [];
  for (const name of Object.keys(environment).filter((key) => key.startsWith('LOOPSCOPE_'))) {
    // An env file may leave quotes, spaces or a carriage return around a value.
    const text = (environment[name] ?? '').trim().replace(/^(["'])(.*)\1$/, '$2');
    if (Object.hasOwn(SETTINGS, name)) {
      if (text) Object.assign(options, SETTINGS[name as Setting](text, name));
    } else if (name !== 'LOOPSCOPE_ADDON_DIR') {
      const suffixes = Object.keys(SETTINGS).map((known) => known.slice(10));
      const closest = closestName(name.slice(10), suffixes);
      misspelt.push(`unknown variable ${name}${closest ? `; did you mean LOOPSCOPE_${closest}?` : ''}`);
    }
  }
  return { options, misspelt };
}
