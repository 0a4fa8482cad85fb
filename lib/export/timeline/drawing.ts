import type { Range } from '../../analysis/context';
import type { StackTable } from '../stack-table';
import type { Label } from './model';
import type { Tally, Thinning } from './thinning';

/** What the parts of one timeline share while it is drawn. */
export interface Drawing {
  readonly range: Range;
  readonly stacks: StackTable;
  /** By index into `stacks.frames`; filled as frames are met. */
  readonly frameLabels: Label[];
  readonly thinning: Thinning;
  readonly tally: Tally;
  readonly hasFlows: boolean;
  lastFlow: number;
}
