import type { TaskName } from '../../analysis/observer';
import { GC_KINDS, PHASES, STALL_CAUSES } from '../../events';
import { DRAIN_QUEUES } from '../lookahead';
import type { Category, Label } from './model';

const label = (category: Category, name: string): Label => ({ category, name });

export const PHASE_LABELS = PHASES.map((phase) => label('phase', phase));
export const GC_LABELS = GC_KINDS.map((kind) => label('gc', `GC (${kind})`));
export const DRAIN_LABELS = DRAIN_QUEUES.map((queue) => label('microtasks', `${queue} queue`));
export const STALL_LABELS = STALL_CAUSES.map((cause) => label('stall', `stall: ${cause}`));
export const STARTUP = label('stall', 'start-up');
export const WAITING = label('wait', 'waiting');
export const QUIET_ITERATIONS = label('merged', 'quiet iterations');
export const SHORT_TASKS = label('merged', 'short tasks');
export const LOST = label('lost', 'lost events');

export interface TaskLabels {
  submit: Label;
  run: Label;
  callback: Label;
}

export function taskLabels({ name }: TaskName): TaskLabels {
  return {
    submit: label('call', `submit ${name}`),
    run: label('task', name),
    callback: label('call', `callback ${name}`),
  };
}
