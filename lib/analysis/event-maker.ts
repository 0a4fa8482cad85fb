import { PHASES, type PhaseEvent, type RecordedEvent, type TaskEvent, type TraceEvent } from '../events';
import { TaskFlag } from '../format/records';
import type { LoopInfo, Observer, TaskRecord } from './observer';

export type LoopNow = Pick<LoopInfo, 'iteration' | 'poolQueued' | 'poolRunning'>;

export function toPhaseEvent(
  loop: LoopNow,
  phase: number,
  startNs: number,
  durationNs: number,
  waitNs: number,
): PhaseEvent {
  const hasPool = loop.poolQueued >= 0;
  return {
    type: 'phase',
    phase: PHASES[phase],
    iteration: loop.iteration,
    startNs,
    durationNs,
    waitNs,
    poolQueued: hasPool ? loop.poolQueued : undefined,
    poolRunning: hasPool ? loop.poolRunning : undefined,
  };
}

function toTaskEvent(task: TaskRecord): TaskEvent {
  const { name, startNs, durationNs, flags } = task;
  const event: TaskEvent = {
    type: 'task',
    kind: name.kind,
    name: name.name,
    startNs,
    durationNs,
    cancelled: (flags & TaskFlag.cancelled) !== 0,
  };
  if (task.poolThread >= 0) event.poolThread = task.poolThread;
  if (task.threadId >= 0) event.threadId = task.threadId;
  if (task.waitNs >= 0) event.waitNs = task.waitNs;
  if (task.callbackDelayNs >= 0) event.callbackDelayNs = task.callbackDelayNs;
  else event.unfinished = true;
  if (flags & TaskFlag.startedBeforeTracing) event.partial = true;
  return event;
}

function eventsTo(emitterFor: (pid: number, threadId?: number) => (event: TraceEvent) => void): Observer {
  return {
    loop(info) {
      const emit = emitterFor(info.pid, info.threadId);
      return {
        phase: (phase, startNs, durationNs, waitNs) => emit(toPhaseEvent(info, phase, startNs, durationNs, waitNs)),
        stall: emit,
        gc: emit,
        microtasks: emit,
        mark: emit,
        lost: emit,
      };
    },
    pool(info) {
      const emit = emitterFor(info.pid);
      return { task: (task) => emit(toTaskEvent(task)), lost: emit };
    },
  };
}

/** The public events of a tracer. */
export function liveEvents(emit: (event: TraceEvent) => void): Observer {
  return eventsTo(() => emit);
}

export function withOrigin(event: TraceEvent, pid: number, threadId: number | undefined): RecordedEvent {
  const recorded = event as RecordedEvent;
  recorded.pid = pid;
  if (threadId !== undefined) recorded.threadId = threadId;
  return recorded;
}

/** The public events of a file, which also say where each came from. */
export function recordedEvents(emit: (event: RecordedEvent) => void): Observer {
  return eventsTo((pid, threadId) => (event) => emit(withOrigin(event, pid, threadId)));
}
