// One sentence for each finding, as specific as its evidence allows.
import { isRuntime } from '../analysis/frames';
import type { Frame } from '../events';
import { formatCount, formatDuration } from '../units';
import type { Finding, FindingCause } from './types';

function subjectOf({ culprit }: Finding, otherwise: string): string {
  if (!culprit) return otherwise;
  return culprit.function === '(anonymous)' ? `the function at line ${culprit.line}` : culprit.function;
}

/** What the program's innermost code had called in Node or V8, outermost first. */
function runtimeCalls({ stack }: Finding): Frame[] {
  const end = stack.findIndex((frame) => !isRuntime(frame));
  return stack.slice(0, Math.max(0, end)).reverse();
}

const syncCallOf = (finding: Finding): string | undefined =>
  runtimeCalls(finding)
    .find((frame) => frame.function.endsWith('Sync'))
    ?.function.replace(/^.*\./, '');

function longCallback(finding: Finding): string {
  const subject = subjectOf(finding, 'this callback');
  const syncCall = syncCallOf(finding);
  if (syncCall) return `Replace ${syncCall} in ${subject} with its asynchronous form, which runs on the thread pool.`;
  if (finding.stack[0]?.function === '(regular expression)') {
    return `Rewrite the regular expression in ${subject} so that it cannot backtrack, or limit the length of its input.`;
  }
  if (finding.inNativeCall) {
    const call = 'one native call, such as JSON.parse or JSON.stringify on a large value';
    return finding.culprit
      ? `The time in ${subject} goes to ${call}: limit the size of its input, stream it, or move it to a worker thread.`
      : `The time goes to ${call}, whose caller only the profiler can name: turn that on if it is off.`;
  }
  return `Split the work in ${subject} into slices that yield with setImmediate, or move it to a worker thread.`;
}

function manyCallbacks(finding: Finding): string {
  const count = finding.callbacks === undefined ? 'Many' : `About ${formatCount(finding.callbacks)}`;
  const calls = `${count} ${finding.culprit ? `calls of ${subjectOf(finding, '')}` : 'callbacks'} ran in one ${finding.phase} phase`;
  if (finding.phase === 'timers') return `${calls}: spread their deadlines, or let one timer do the work in batches.`;
  if (finding.phase === 'check') return `${calls}: queue a batch at a time, and the next from the last of them.`;
  return `${calls}: limit how much arrives at once, or share the load among more processes.`;
}

function poolSaturation(finding: Finding): string {
  const tasks = `${finding.holders?.[0]?.name ?? 'pool'} tasks${finding.culprit ? ` from ${subjectOf(finding, '')}` : ''}`;
  if (finding.limitedByCores)
    return `Limit how many ${tasks} run at once, or add cores: they already fill the cores, so a larger UV_THREADPOOL_SIZE would not finish them sooner.`;
  return `Limit how many ${tasks} run at once, or ${largerPool(finding)}.`;
}

function largerPool({ estimates = [] }: Finding): string {
  const [current, ...larger] = estimates;
  const best = larger.at(-1);
  if (!best) return 'raise UV_THREADPOOL_SIZE';
  const enough = larger.find((estimate) => estimate.waitP99Ns <= best.waitP99Ns + current.waitP99Ns / 10) ?? best;
  return `set UV_THREADPOOL_SIZE=${enough.size}, which should cut the p99 wait from ${formatDuration(current.waitP99Ns)} to about ${formatDuration(enough.waitP99Ns)}`;
}

const ADVISERS: Record<FindingCause, (finding: Finding) => string> = {
  'long-callback': longCallback,
  'many-callbacks': manyCallbacks,
  'promise-starvation': (finding) =>
    `Awaiting a promise does not let the loop turn: make ${subjectOf(finding, 'this chain')} await setImmediate from node:timers/promises every few milliseconds.`,
  'nexttick-starvation': (finding) =>
    `Use setImmediate in place of process.nextTick in ${subjectOf(finding, 'this chain')}, so that I/O can run between its steps.`,
  'sync-io': (finding) =>
    `Replace ${syncCallOf(finding) ?? 'the blocking call'}${finding.culprit ? ` in ${subjectOf(finding, '')}` : ''} with its asynchronous form.`,
  gc: (finding) =>
    `Keep fewer objects alive, or allocate less${finding.culprit ? ` in ${subjectOf(finding, '')}` : ''}: a pause grows with what survives it.`,
  descheduled: () =>
    'The process was ready to run but had no CPU: look for a CPU limit on its container, or for other busy threads and processes on its cores.',
  unknown: () =>
    'Nothing was sampled in this stall: if tracer.capabilities shows no V8 addon for this Node version, build one to get causes and functions.',
  'pool-saturation': poolSaturation,
  'dns-limit': (finding) =>
    `Lookups may use only half of the pool: cache those${finding.culprit ? ` in ${subjectOf(finding, '')}` : ''}, use dns.resolve, which needs no thread, or ${largerPool(finding)}.`,
};

export function adviceFor(finding: Finding): string {
  return ADVISERS[finding.cause](finding);
}
