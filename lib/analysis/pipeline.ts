import { Decoder } from '../format/decoder';
import { TaskNames } from '../format/task-names';
import { EVERYTHING, type Range, type TraceContext } from './context';
import { LoopTracker } from './loop-tracker';
import type { Observer } from './observer';
import { PoolTracker } from './pool-tracker';
import { StackResolver } from './stack-resolver';

/** A decoder whose records reach `observer` as the model, cut to `range`. */
export function createPipeline(observer: Observer, range: Range = EVERYTHING): Decoder {
  const context: TraceContext = { range, stacks: new StackResolver(), names: new TaskNames(), nextStallId: 1 };
  return new Decoder(
    {
      loop: (info) => new LoopTracker(info, observer.loop?.(info) ?? {}, context),
      pool: (info) => new PoolTracker(info, observer.pool?.(info) ?? {}, context),
    },
    context.names,
  );
}
