import { MAX_POOL_THREADS, MalformedChunk, type Payload } from './payload';
import { TaskFlag } from './records';
import type { PoolSink, StreamInfo, TaskName, TaskRecord } from './streams';
import type { TaskNames } from './task-names';

const HAS_EXTRA = 1;
const HAS_THREAD = 2;
const TAGGED_KIND = 7;

/** Decodes the chunks of one process's pool. */
export class PoolDecoder {
  private readonly task: TaskRecord;

  constructor(
    readonly info: StreamInfo,
    readonly sink: PoolSink,
    private readonly names: TaskNames,
  ) {
    const name = names.of('other');
    this.task = {
      name,
      poolThread: -1,
      threadId: -1,
      waitNs: -1,
      startNs: 0,
      durationNs: 0,
      callbackDelayNs: 0,
      flags: 0,
      site: 0,
    };
  }

  decode(payload: Payload): void {
    const { task, sink } = this;
    const names: Array<TaskName | undefined> = [];
    let callbackNs = payload.startNs;
    task.threadId = -1;
    while (payload.position < payload.bytes.length) {
      const head = payload.varint();
      const index = head >>> 3;
      if ((head & 7) === TAGGED_KIND) {
        const note = payload.tagged(index);
        if (note) sink.note(note);
        continue;
      }
      names[index] ??= this.names.of(payload.text(index));
      task.name = names[index];
      task.flags = head & HAS_EXTRA ? payload.varint() : 0;
      task.site = head & HAS_EXTRA ? payload.varint() : 0;
      if (head & HAS_THREAD) task.threadId = payload.varint() - 1;
      task.poolThread = payload.varint() - 1;
      if (task.poolThread >= MAX_POOL_THREADS) throw new MalformedChunk();
      callbackNs += payload.signed();
      task.callbackDelayNs = payload.varint();
      task.durationNs = payload.varint();
      task.startNs = callbackNs - task.callbackDelayNs - task.durationNs;
      const waitNs = payload.varint();
      task.waitNs = task.flags & TaskFlag.queuedBeforeTracing ? -1 : waitNs;
      sink.task(task);
    }
  }

  /** Tasks are whole records, so none is ever left open. */
  close(): void {}
}
