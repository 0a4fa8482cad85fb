import { heaviest } from '../analysis/culprit';
import { functionKey } from '../analysis/frames';
import type { Frame, Phase } from '../events';
import { MS } from '../units';
import { adviceFor } from './advice';
import type { Finding, FindingCause, Moment, TaskShare } from './types';

/** One stall, or one spell in which the pool kept tasks waiting. */
export interface Occurrence
  extends Pick<Finding, 'phase' | 'culprit' | 'callbacks' | 'inNativeCall' | 'holders' | 'waiters'>,
    Partial<NonNullable<Finding['split']>> {
  cause: FindingCause;
  pid: number;
  threadId?: number;
  startNs: number;
  durationNs: number;
  /** What its severity is judged by, if not its duration. */
  longestWaitNs?: number;
  stack: readonly Frame[];
  ongoing: boolean;
  /** The tasks that held the threads most, by which spells with no culprit are told apart. */
  taskName?: string;
  /** How much of it was added before. With any, it carries on that one, and is not counted again. */
  countedNs?: number;
  /** Figures that are known only when the report is made. */
  conclude?: () => Pick<Finding, 'estimates' | 'limitedByCores'>;
}

interface Group {
  count: number;
  totalNs: number;
  firstNs: number;
  lastNs: number;
  worst: Occurrence;
  ongoing: boolean;
  byPhase: Partial<Record<Phase, number>>;
  split: Finding['split'];
  holders: TaskShare[];
  waiters: TaskShare[];
}

/** Past this many, a new culprit's stalls are counted under their cause alone. */
const MAX_FINDINGS = 1000;

const severityOf = (occurrence: Occurrence): number => occurrence.longestWaitNs ?? occurrence.durationNs;

export function mergeShares(shares: readonly TaskShare[]): TaskShare[] {
  const byName = new Map<string, TaskShare>();
  for (const { name, count, totalNs } of shares) {
    const known = byName.get(name);
    byName.set(name, { name, count: count + (known?.count ?? 0), totalNs: totalNs + (known?.totalNs ?? 0) });
  }
  return [...byName.values()].sort((left, right) => right.totalNs - left.totalNs);
}

function addSplit(
  sum: Finding['split'],
  { cpuNs, gcNs, blockedNs = 0, descheduledNs = 0 }: Occurrence,
): Finding['split'] {
  if (cpuNs === undefined) return sum;
  return {
    cpuNs: cpuNs + (sum?.cpuNs ?? 0),
    ...(gcNs !== undefined && { gcNs: gcNs + (sum?.gcNs ?? 0) }),
    blockedNs: blockedNs + (sum?.blockedNs ?? 0),
    descheduledNs: descheduledNs + (sum?.descheduledNs ?? 0),
  };
}

function withOccurrence(group: Group | undefined, occurrence: Occurrence): Group {
  const { startNs, durationNs, phase, countedNs = 0 } = occurrence;
  return {
    count: (group?.count ?? 0) + (group && countedNs > 0 ? 0 : 1),
    totalNs: (group?.totalNs ?? 0) + durationNs - countedNs,
    firstNs: Math.min(group?.firstNs ?? startNs, startNs),
    lastNs: Math.max(group?.lastNs ?? startNs, startNs),
    worst: group && severityOf(group.worst) >= severityOf(occurrence) ? group.worst : occurrence,
    ongoing: occurrence.ongoing || group?.ongoing === true,
    byPhase: phase ? { ...group?.byPhase, [phase]: (group?.byPhase[phase] ?? 0) + durationNs } : {},
    split: addSplit(group?.split, occurrence),
    holders: mergeShares([...(group?.holders ?? []), ...(occurrence.holders ?? [])]),
    waiters: mergeShares([...(group?.waiters ?? []), ...(occurrence.waiters ?? [])]),
  };
}

export function momentAt(startNs: number, wallOriginMs: number): Moment {
  const date = new Date(wallOriginMs + startNs / MS);
  return { startNs, time: Number.isNaN(date.getTime()) ? 'unknown' : date.toISOString() };
}

/** A task that held a thread across two findings was counted in the first. */
const withOneAtLeast = (share: TaskShare): TaskShare => ({ ...share, count: Math.max(1, share.count) });

function toFinding(group: Group, wallOriginMs: number): Finding {
  const { worst, count, totalNs, ongoing, split, holders, waiters } = group;
  const { cause, culprit, callbacks, inNativeCall, pid, threadId, durationNs } = worst;
  const phase = heaviest(Object.entries(group.byPhase), ([, ns]) => ns)?.[0] as Phase | undefined;
  const finding: Finding = {
    cause,
    ...(phase && { phase }),
    ...(culprit && { culprit }),
    count,
    totalNs,
    maxNs: severityOf(worst),
    advice: '',
    first: momentAt(group.firstNs, wallOriginMs),
    worst: { ...momentAt(worst.startNs, wallOriginMs), durationNs, pid, ...(threadId !== undefined && { threadId }) },
    last: momentAt(group.lastNs, wallOriginMs),
    stack: [...worst.stack],
    ongoing,
    ...(split && { split }),
    ...(callbacks !== undefined && { callbacks }),
    ...(inNativeCall && { inNativeCall }),
    ...(holders.length > 0 && { holders: holders.map(withOneAtLeast), waiters }),
    ...worst.conclude?.(),
  };
  finding.advice = adviceFor(finding);
  return finding;
}

/** Gathers occurrences into one finding for each cause and culprit. */
export class Findings {
  constructor(private readonly groups = new Map<string, Group>()) {}

  add(occurrence: Occurrence): void {
    const { cause, culprit, taskName = '' } = occurrence;
    const key = `${cause}\n${culprit ? functionKey(culprit) : taskName}`;
    const group = this.groups.get(key);
    if (!group && occurrence.countedNs === occurrence.durationNs) return;
    if (!group && culprit && this.groups.size >= MAX_FINDINGS) this.add({ ...occurrence, culprit: undefined });
    else this.groups.set(key, withOccurrence(group, occurrence));
  }

  /** Worst first. `provisional` ones are counted this time only, since they will be added again. */
  list(wallOriginMs: number, provisional: readonly Occurrence[]): Finding[] {
    const all = new Findings(new Map(this.groups));
    for (const occurrence of provisional) all.add(occurrence);
    const findings = [...all.groups.values()].map((group) => toFinding(group, wallOriginMs));
    return findings.sort((left, right) => right.totalNs - left.totalNs);
  }
}
