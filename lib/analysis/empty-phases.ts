import { PhaseId } from '../format/records';
import type { LoopInfo, LoopObserver } from './observer';

const ORDER: readonly number[] = [
  PhaseId.pending,
  PhaseId.idle,
  PhaseId.prepare,
  PhaseId.poll,
  PhaseId.check,
  PhaseId.close,
  PhaseId.timers,
];
const POLL_RANK = ORDER.indexOf(PhaseId.poll);
const CLOSE_RANK = ORDER.indexOf(PhaseId.close);

/** For `allPhases`: libuv went through the phases that had no work too, in no time that we measure. */
export function withEmptyPhases(info: LoopInfo, observer: LoopObserver): Pick<LoopObserver, 'phase'> {
  let lastRank = -1;
  let lastEndNs = Number.NaN;
  return {
    phase(phase, startNs, durationNs, waitNs) {
      const { iteration } = info;
      const isAfterPoll = phase === PhaseId.pending && lastRank === POLL_RANK;
      const rank = isAfterPoll ? POLL_RANK : ORDER.indexOf(phase);
      if (rank >= 0 && lastRank >= 0 && !isAfterPoll && startNs === lastEndNs) {
        for (let empty = (lastRank + 1) % ORDER.length; empty !== rank; empty = (empty + 1) % ORDER.length) {
          info.iteration = empty > rank ? iteration - 1 : iteration;
          observer.phase?.(ORDER[empty], startNs, 0, 0);
        }
      }
      info.iteration = iteration;
      observer.phase?.(phase, startNs, durationNs, waitNs);
      // A run of the loop begins with a pass over the timers.
      lastRank = phase === PhaseId.script ? CLOSE_RANK : rank;
      lastEndNs = startNs + durationNs;
    },
  };
}
