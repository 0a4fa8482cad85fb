import type { Range } from '../../analysis/context';
import type { CallTree, Label, SampleColumns } from '../data';
import { firstAbove, type PhaseRows, runningTotals } from './columns';

export interface FlameTree extends CallTree {
  /** Where each node of the page's call tree is in this one. */
  nodeOf: number[];
}

export const withEveryFrame = (tree: CallTree): FlameTree => ({ ...tree, nodeOf: [...tree.parents.keys()] });

/** As in the timeline, a run of frames that are not the user's becomes the first of them. */
export function withLibrariesFolded({ parents, labels }: CallTree, texts: readonly Label[]): FlameTree {
  const tree: FlameTree = { parents: [], labels: [], nodeOf: [] };
  const known = new Map<string, number>();
  const isLibrary = (node: number): boolean => parents[node] >= 0 && texts[labels[node]].tone !== 'user';
  parents.forEach((parent, node) => {
    const newParent = tree.nodeOf[parent] ?? -1;
    const key = `${newParent} ${labels[node]}`;
    const isFolded = isLibrary(node) && isLibrary(parent);
    if (!isFolded && !known.has(key)) {
      known.set(key, tree.parents.push(newParent) - 1);
      tree.labels.push(labels[node]);
    }
    tree.nodeOf.push(isFolded ? newParent : (known.get(key) as number));
  });
  return tree;
}

/**
 * The time in each node and under it; undefined if there is no sample. As in the exports, the phases are
 * measured and set the widths, and their samples are scaled down if they would not fit.
 */
export function weigh(
  { parents, nodeOf }: FlameTree,
  { samples, rows }: { samples: SampleColumns; rows: PhaseRows },
  { fromNs, toNs }: Range,
): Float64Array | undefined {
  const totalsNs = new Float64Array(parents.length);
  const timesNs = runningTotals(samples.timeStepsNs);
  for (let at = firstAbove(timesNs, fromNs - 1); timesNs[at] <= toNs; at++)
    totalsNs[nodeOf[samples.nodes[at]]] += samples.weightsNs[at];
  if (totalsNs.every((ns) => ns === 0)) return undefined;
  for (let node = parents.length - 1; parents[node] >= 0; node--) totalsNs[parents[node]] += totalsNs[node];

  const busyNs = rows.totalsWithin(fromNs, toNs);
  const scales = new Float64Array(parents.length);
  return totalsNs.map((ns, node) => {
    const isPhase = parents[node] < 0;
    scales[node] = isPhase ? Math.min(1, busyNs[node] / (ns || 1)) : scales[parents[node]];
    return isPhase ? busyNs[node] : ns * scales[node];
  });
}
