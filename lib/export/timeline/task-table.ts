import type { TaskName, TaskRecord } from '../../analysis/observer';

/** Where each of a task's numbers is in its row. Those of a TaskRecord keep their meaning. */
export const Cell = {
  submitNs: 0,
  startNs: 1,
  endNs: 2,
  waitNs: 3,
  callbackDelayNs: 4,
  poolThread: 5,
  threadId: 6,
  flags: 7,
  /** An index into the pool's `TaskNameList`. */
  name: 8,
} as const;
const WIDTH = 9;

export class TaskNameList {
  readonly names: TaskName[] = [];
  private readonly indexes = new Map<TaskName, number>();

  indexOf(name: TaskName): number {
    const known = this.indexes.get(name);
    if (known !== undefined) return known;
    this.indexes.set(name, this.names.length);
    return this.names.push(name) - 1;
  }
}

/** Tasks, held outside the JavaScript heap. A row is named by the index of its first cell. */
export class TaskTable {
  cells = new Float64Array(16 * WIDTH);
  private used = 0;

  get length(): number {
    return this.used / WIDTH;
  }

  add(task: TaskRecord, submitNs: number, name: number): void {
    const row = this.newRow();
    const { cells } = this;
    cells[row + Cell.submitNs] = submitNs;
    cells[row + Cell.startNs] = task.startNs;
    cells[row + Cell.endNs] = task.startNs + task.durationNs;
    cells[row + Cell.waitNs] = task.waitNs;
    cells[row + Cell.callbackDelayNs] = task.callbackDelayNs;
    cells[row + Cell.poolThread] = task.poolThread;
    cells[row + Cell.threadId] = task.threadId;
    cells[row + Cell.flags] = task.flags;
    cells[row + Cell.name] = name;
  }

  copyFrom(other: TaskTable, otherRow: number): void {
    const row = this.newRow();
    this.cells.set(other.cells.subarray(otherRow, otherRow + WIDTH), row);
  }

  /** The rows whose `cell` is at least `from` and below `to`, by its value. */
  rowsBy(cell: number, from: number, to: number): number[] {
    const { cells } = this;
    const rows: number[] = [];
    for (let row = 0; row < this.used; row += WIDTH) {
      if (cells[row + cell] >= from && cells[row + cell] < to) rows.push(row);
    }
    // They are nearly in order already, which this sort is quick at.
    return rows.sort((left, right) => (cells[left + cell] < cells[right + cell] ? -1 : 1));
  }

  /** Forgets the tasks that ended before `timeNs`. */
  dropBefore(timeNs: number): void {
    const { cells } = this;
    let kept = 0;
    for (let row = 0; row < this.used; row += WIDTH) {
      if (cells[row + Cell.endNs] < timeNs) continue;
      cells.copyWithin(kept, row, row + WIDTH);
      kept += WIDTH;
    }
    this.used = kept;
  }

  private newRow(): number {
    if (this.used === this.cells.length) {
      const cells = new Float64Array(this.used * 2);
      cells.set(this.cells);
      this.cells = cells;
    }
    this.used += WIDTH;
    return this.used - WIDTH;
  }
}
