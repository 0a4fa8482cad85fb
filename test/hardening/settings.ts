// The long runs are the short ones with larger numbers.
import { join } from 'node:path';
import { ROOT } from '../support/run';

export const setting = (name: string, short: number) => Number(process.env[name] ?? short);
export const SEED = setting('SEED', 1);
export const program = (name: string) => join(ROOT, 'test/hardening/programs', name);
