// Watches the script's own nextTick callbacks and promise jobs, for the step-through.
//
// async_hooks would do, but it adds properties to promises, and the script could print those.
import { promiseHooks } from 'node:v8';
import type { Locator, Sighting } from './locator';
import type { Entry, Place, Queue } from './marks';

interface PromiseFacts {
  created?: Sighting;
  parent?: PromiseFacts;
  /** Whether a job of the script's waits for it. */
  isAwaited?: boolean;
  /** When it was last resolved. That happens again if it was resolved with a thenable. */
  resolved?: Place;
}

/** Each look takes a stack, so a script that makes promises without end is watched only so far. */
const MAX_PROMISES = 20_000;

/** `write` returns false when it wants no more. */
export function watchJobs(locator: Locator, write: (entry: Entry) => boolean): void {
  let isOn = true;
  let promises = 0;
  /** Set during a job that subscribes one of the script's promises to a thenable, with no code of the script's. */
  let adopter: Sighting | undefined;
  const facts = new WeakMap<object, PromiseFacts>();
  const factsOf = (promise: object): PromiseFacts => {
    if (!facts.has(promise)) facts.set(promise, {});
    return facts.get(promise) as PromiseFacts;
  };
  const emit = (entry: Entry): void => {
    if (!isOn || write(entry)) return;
    isOn = false;
    stopHooks();
  };
  const begin = (queue: Queue, call: string, line: number, queued: Place): void =>
    emit({ kind: 'job', call, queued, queue, line, atNs: locator.nowNs() });

  const stopHooks = promiseHooks.createHook({
    init(promise, parent) {
      if (++promises > MAX_PROMISES) return emit({ kind: 'full' });
      const created = locator.look();
      if (adopter && created.call === undefined) {
        created.call = 'pass the result on';
        created.place.line = adopter.place.line;
      }
      if (created.call === undefined) return;
      facts.set(promise, { created, parent: parent && factsOf(parent) });
      if (parent) factsOf(parent).isAwaited = true;
    },
    settled(promise) {
      const known = facts.get(promise);
      if (known?.isAwaited || known?.created) known.resolved = locator.look().place;
    },
    before(promise) {
      const { created, parent, resolved } = facts.get(promise) ?? {};
      if (created?.call === undefined) return;
      // A job for a promise that is resolved already is the one that subscribes it to a thenable.
      adopter = resolved && created;
      if (resolved) return begin('promise', 'adopt a promise', created.place.line, resolved);
      const isLater = parent?.resolved && parent.resolved.atNs > created.place.atNs;
      begin('promise', created.call, created.place.line, isLater ? (parent.resolved as Place) : created.place);
    },
    after() {
      adopter = undefined;
    },
  });

  /** A job of ours goes just ahead of each of the script's, whose callback and stack stay as they are. */
  const announcing = (schedule: (callback: () => void, ...args: unknown[]) => void, queue: Queue, call: string) =>
    function announced(callback: () => void, ...args: unknown[]): void {
      const sighting = isOn && typeof callback === 'function' ? locator.look() : undefined;
      if (sighting?.call) schedule(() => begin(queue, call, sighting.place.line, sighting.place));
      schedule(callback, ...args);
    };
  process.nextTick = announcing(process.nextTick, 'nextTick', 'nextTick');
  globalThis.queueMicrotask = announcing(queueMicrotask, 'promise', 'queueMicrotask');
}
