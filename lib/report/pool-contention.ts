import { type Blame, blame } from '../analysis/culprit';
import { isRuntime } from '../analysis/frames';
import type { PoolState, Stack, StreamInfo, TaskName, TaskRecord } from '../analysis/observer';
import type { Findings, Occurrence } from './findings';
import { Periods } from './periods';
import { type CpuLoad, PoolReplay } from './pool-replay';
import { findSpells, heldNs, type Spell, sharesOf } from './pool-spells';
import { spanOf, type TaskSpan, TaskWindow } from './task-window';

/** Tasks are examined this many at a time. The rest of the window keeps earlier ones, as holders. */
const BATCH = TaskWindow.CAPACITY - 4096;
/** A state says which tasks are still running, so a batch that has this many ends at one. */
const LEAST_BATCH = BATCH - 8192;
const SAMPLES_KEPT = 64;

const runNs = (task: TaskSpan): number => task.endNs - task.startNs;
const waitNs = (task: TaskSpan): number => task.startNs - task.submitNs;
const reachesProgram = (stack: Stack | undefined): stack is Stack => stack?.some((frame) => !isRuntime(frame)) === true;

/** All the tasks that are quicker than this take a twentieth of the time between them. */
function shortestThatMatters(tasks: readonly TaskSpan[]): number {
  const runs = Float64Array.from(tasks, runNs).sort();
  let leftNs = runs.reduce((sum, ns) => sum + ns, 0) / 20;
  for (const ns of runs) {
    leftNs -= ns;
    if (leftNs < 0) return ns;
  }
  return 0;
}

/** Turns one pool's long waits into findings, in bounded memory. */
export class PoolContention {
  private readonly window = new TaskWindow();
  private examined = 0;
  /** When the tasks that have not been examined were kept waiting. */
  private waits = new Periods();
  private last: PoolState | undefined;
  private threadsSeen = 1;
  private peakTasks = 1;
  private readonly reportedUntil = { 'pool-saturation': -Infinity, 'dns-limit': -Infinity };
  /** The latest tasks of each name whose submit stacks were sampled. */
  private readonly sampled = new Map<TaskName, TaskSpan[]>();
  private replay: PoolReplay | undefined;
  private readonly load = { demandNs: 0, heldNs: 0 };

  constructor(
    private readonly info: StreamInfo,
    private readonly findings: Findings,
  ) {}

  task(task: TaskRecord, stack: Stack | undefined): void {
    this.window.add(task, stack);
    if (task.waitNs >= this.info.stallThresholdNs) this.waits.add(task.startNs - task.waitNs, task.startNs);
    if (task.poolThread >= this.threadsSeen) this.threadsSeen = task.poolThread + 1;
    if (stack && reachesProgram(stack)) {
      this.sampled.set(task.name, [
        ...(this.sampled.get(task.name) ?? []).slice(1 - SAMPLES_KEPT),
        spanOf(task, stack),
      ]);
    }
    if (this.window.count - this.examined >= BATCH) this.examine();
  }

  state(state: PoolState): void {
    const { last } = this;
    if (last?.demandNs !== undefined && state.demandNs !== undefined && last.queued > 0 && state.running > 0) {
      this.load.demandNs += state.demandNs - last.demandNs;
      this.load.heldNs += ((last.running + state.running) / 2) * (state.timeNs - last.timeNs);
    }
    this.peakTasks = Math.max(this.peakTasks, state.peakQueued + (state.size ?? this.threadsSeen));
    this.last = state;
    if (this.window.count - this.examined >= LEAST_BATCH) this.examine();
  }

  /** The spells among the tasks that have not been examined yet, including tasks that are still queued. */
  provisional(): Occurrence[] {
    const stuck = this.outstanding().filter(
      (task) => task.endNs === task.startNs && waitNs(task) >= this.info.stallThresholdNs,
    );
    for (const task of stuck) this.waits.add(task.submitNs, task.startNs);
    if (this.waits.isEmpty) return [];
    const recent = this.window.spans(this.examined, this.window.count, this.waits);
    const replay = this.replay ?? this.replayOf(recent, new PoolReplay(this.size()));
    return this.spells(recent, stuck).map((spell) => this.occurrenceOf(spell, replay, stuck));
  }

  private examine(): void {
    if (!this.waits.isEmpty) {
      const recent = this.window.spans(this.examined, this.window.count, this.waits);
      this.replay = this.replayOf(recent, this.replay ?? new PoolReplay(this.size()));
      for (const spell of this.spells(recent, [])) {
        this.findings.add(this.occurrenceOf(spell, this.replay, []));
        this.reportedUntil[spell.cause] = spell.toNs;
      }
    }
    this.examined = this.window.count;
    this.waits = new Periods();
  }

  private size(): number {
    return Math.min(1024, this.last?.size ?? this.threadsSeen);
  }

  private outstanding(): TaskSpan[] {
    // At the end of the stream the running ones have come through task().
    const tasks = this.last?.outstanding.filter((task) => task.poolThread < 0 || !this.info.ended) ?? [];
    return tasks.map((task) => spanOf(task, task.stack));
  }

  private spells(recent: readonly TaskSpan[], stuck: readonly TaskSpan[]): Spell[] {
    const waiters = [...recent.filter((task) => waitNs(task) >= this.info.stallThresholdNs), ...stuck];
    const earlier = [...this.window.earlier(this.waits), ...this.window.spans(0, this.examined, this.waits)];
    const holders = [...earlier, ...recent, ...this.outstanding()].filter((task) => runNs(task) > 0);
    return findSpells(waiters, holders, this.size(), this.reportedUntil);
  }

  private cpuLoad(): CpuLoad | undefined {
    const { demandNs, heldNs: totalNs } = this.load;
    const cores = this.last?.cores;
    return cores && totalNs > 0 ? { cores, share: Math.max(0, Math.min(1, demandNs / totalNs)) } : undefined;
  }

  private replayOf(tasks: readonly TaskSpan[], replay: PoolReplay): PoolReplay {
    const load = this.cpuLoad();
    if (load) replay.add(tasks, load, this.peakTasks);
    return replay;
  }

  /** Who submitted the tasks of that name. */
  private submitterOf(spell: Spell, name: string): Blame {
    const holders = spell.holders.filter((task) => task.name.name === name);
    // Quick tasks of the same name from elsewhere may be all that was sampled. They are not to blame.
    const leastNs = shortestThatMatters(holders) / 2;
    const isTelling = (task: TaskSpan): boolean => runNs(task) >= leastNs && reachesProgram(task.stack);
    const own = holders.filter(isTelling);
    const alike = own.length > 0 ? own : (this.sampled.get(holders[0].name) ?? []).filter(isTelling);
    return blame(
      alike.map((task) => ({ stack: task.stack ?? [], weight: runNs(task) })),
      false,
    );
  }

  private occurrenceOf(spell: Spell, replay: PoolReplay, stuck: readonly TaskSpan[]): Occurrence {
    const { cause, fromNs, toNs, waiters } = spell;
    const holders = sharesOf(spell.holders, (task) => heldNs(task, spell));
    const { culprit, stack } = this.submitterOf(spell, holders[0].name);
    return {
      cause,
      culprit,
      stack,
      pid: this.info.pid,
      startNs: fromNs,
      durationNs: toNs - fromNs,
      longestWaitNs: waiters.reduce((longest, task) => Math.max(longest, waitNs(task)), 0),
      ongoing: stuck.some((task) => waiters.includes(task)),
      continues: fromNs === this.reportedUntil[cause],
      holders,
      waiters: sharesOf(waiters, waitNs),
      conclude: () => {
        const load = this.cpuLoad();
        const estimates = replay.estimates();
        if (!load) return {};
        const limitedByCores = load.share >= 0.5 && load.share * this.size() >= 0.85 * load.cores;
        return {
          ...(estimates[0].waitP99Ns > 0 && { estimates }),
          ...(cause === 'pool-saturation' && { limitedByCores }),
        };
      },
    };
  }
}
