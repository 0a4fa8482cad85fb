// What a tracer does with its chunks. This is loaded only once something needs decoding.
import { EventIterator } from '../analysis/event-iterator';
import { liveEvents } from '../analysis/event-maker';
import { EventQueue } from '../analysis/event-queue';
import type { Observer } from '../analysis/observer';
import { createPipeline } from '../analysis/pipeline';
import type { TraceEvent } from '../events';
import { type Chunk, chunksIn } from '../format/chunk';
import type { Receiver, Session } from './session';

/** What an iterator may hold for a consumer that has stopped reading. */
const MAX_UNREAD_BYTES = 4 * 2 ** 20;
/** With an allowance for its decoded header. */
const sizeOf = (chunk: Chunk): number => chunk.payload.length + 500;

/** A function that feeds live chunks to `observer`. With `announces`, it also reports a stall that is going on. */
export function feed(session: Session, observer: Observer, announces = true): (chunks: Buffer) => void {
  const decoder = createPipeline(observer);
  return (chunks) => {
    for (const chunk of chunksIn(chunks)) decoder.push(chunk, session.native.originNs);
    if (announces) decoder.pause();
  };
}

/** A listener runs on the stalled thread itself, so it hears of each stall once, when that is over. */
export function feedEvents(session: Session, emit: (event: TraceEvent) => void): (chunks: Buffer) => void {
  return feed(session, liveEvents(emit), false);
}

/** Chunks stay encoded until they are asked for. Those that do not fit are dropped, and show as `lost`. */
export function iterate(session: Session): AsyncIterableIterator<TraceEvent> {
  const queue = EventQueue.live();
  const decoder = createPipeline(queue.observer);
  const unread: Chunk[] = [];
  const latestDropped = new Map<number, Chunk>();
  let unreadBytes = 0;
  let isOver = session.stoppedAtNs !== undefined;
  let wake: (() => void) | undefined;

  const receiver: Receiver = {
    isEager: true,
    receive(chunks) {
      const fits = unreadBytes < MAX_UNREAD_BYTES;
      for (const chunk of chunksIn(chunks)) {
        latestDropped.delete(chunk.header.stream);
        if (fits) unread.push(chunk);
        else latestDropped.set(chunk.header.stream, chunk);
        if (fits) unreadBytes += sizeOf(chunk);
      }
      wake?.();
    },
    onIdle() {
      isOver = true;
      session.remove(receiver);
      // Each stream's last chunk is what shows the gap before it.
      unread.push(...latestDropped.values());
      wake?.();
    },
  };

  const fill = async (): Promise<void> => {
    while (queue.isEmpty) {
      const chunk = unread.shift();
      if (chunk) {
        unreadBytes -= sizeOf(chunk);
        decoder.push(chunk, session.native.originNs);
      } else if (isOver) {
        return;
      } else {
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
    }
  };

  if (!isOver) session.add(receiver);
  return new EventIterator(queue, fill, () => {
    unread.length = 0;
    latestDropped.clear();
    receiver.onIdle?.();
  });
}
