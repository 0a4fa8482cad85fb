import { PHASES } from '../events';
import { ROOT, type StackTable } from '../export/stack-table';
import type { CallTree } from './data';
import type { Labels } from './labels';

/** The stacks that the page's samples use, under a root for each phase. */
export class CallTreeWriter {
  readonly tree: CallTree;
  /** By phase, then by node of the table. */
  private readonly nodes = PHASES.map((_, phase) => new Map([[ROOT, phase]]));

  constructor(
    private readonly table: StackTable,
    private readonly labels: Labels,
  ) {
    this.tree = { parents: PHASES.map(() => -1), labels: PHASES.map((phase) => labels.ofName(phase, phase)) };
  }

  nodeOf(phase: number, tableNode: number): number {
    const { table, tree } = this;
    const known = this.nodes[phase].get(tableNode);
    if (known !== undefined) return known;
    const parent = this.nodeOf(phase, table.parentOf[tableNode]);
    tree.labels.push(this.labels.ofFrame(table.frames[table.frameOf[tableNode]]));
    this.nodes[phase].set(tableNode, tree.parents.length);
    return tree.parents.push(parent) - 1;
  }
}
