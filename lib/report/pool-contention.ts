import type { PoolState, Stack, StreamInfo, TaskRecord } from '../analysis/observer';
import { MS } from '../units';
import type { Findings, Occurrence } from './findings';
import { Periods } from './periods';
import { PoolLoad } from './pool-load';
import { PoolReplay } from './pool-replay';
import { findSpells, heldNs, isLookup, occupancy, type Spell, type SpellCause, sharesOf } from './pool-spells';
import { Submitters } from './pool-submitters';
import { spanOf, type TaskSpan, TaskWindow } from './task-window';

// A tracer's stats() examines tasks on the program's own loop, so a batch must take only milliseconds.
// It ends at a state if it can, since that says which tasks are still running.
const LEAST_BATCH = 2048;
const MOST_BATCH = 8192;
/** Each batch has its own culprit, so that one which takes over in a long spell is named. */
const BATCH_NS = 500 * MS;
const SPELLS_KEPT = 1024;

const waitNs = (task: TaskSpan): number => task.startNs - task.submitNs;

/** Turns one pool's long waits into findings, in bounded memory. */
export class PoolContention {
  private readonly window = new TaskWindow();
  private readonly submitters = new Submitters();
  private readonly load = new PoolLoad();
  private readonly reported = { 'pool-saturation': new Periods(), 'dns-limit': new Periods() };
  /** Of each cause's latest spell. */
  private readonly replays = new Map<SpellCause, PoolReplay>();
  private examined = 0;
  private examinedNs = 0;
  /** Among the tasks that have not been examined. */
  private hasWaiters = false;
  private last: PoolState | undefined;
  private threadsSeen = 1;
  private firstStartNs = Infinity;

  constructor(
    private readonly info: StreamInfo,
    private readonly findings: Findings,
  ) {}

  task(task: TaskRecord, stack: Stack | undefined): void {
    this.window.add(task, stack);
    if (task.waitNs >= this.info.stallThresholdNs) this.hasWaiters = true;
    if (task.poolThread >= this.threadsSeen) this.threadsSeen = task.poolThread + 1;
    if (task.startNs < this.firstStartNs) this.firstStartNs = task.startNs;
    if (stack) this.submitters.add(task, stack);
    if (this.window.count - this.examined >= MOST_BATCH) this.examine();
  }

  state(state: PoolState): void {
    const before = this.last;
    this.last = state;
    this.load.add(before, state, this.size());
    if (this.window.count - this.examined >= LEAST_BATCH || state.timeNs - this.examinedNs >= BATCH_NS) this.examine();
  }

  end(): void {
    this.examine();
  }

  /** The spells among the tasks that have not been examined, and those that are still queued. It changes nothing. */
  provisional(): Occurrence[] {
    const recent = this.window.since(this.examined);
    const stuck = this.outstanding().filter((task) => task.endNs === task.startNs);
    // A range can end before the trace does.
    const isAtEnd = (this.last?.timeNs ?? 0) > this.info.endNs - MS;
    return this.spellsOf(recent.concat(stuck), recent).map((spell) => {
      const isStuck = stuck.some((task) => spell.waiters.includes(task));
      const replay = this.continuedReplay(spell) ?? (isStuck ? undefined : this.replay(spell, recent));
      return { ...this.occurrenceOf(spell, replay), ongoing: isStuck && isAtEnd };
    });
  }

  private examine(): void {
    const recent = this.hasWaiters ? this.window.since(this.examined) : [];
    for (const spell of this.spellsOf(recent, recent)) {
      const { cause, fromNs, toNs } = spell;
      const replay = this.replay(spell, recent);
      if (fromNs >= (this.replays.get(cause)?.fromNs ?? fromNs)) this.replays.set(cause, replay);
      this.findings.add(this.occurrenceOf(spell, replay));
      this.reported[cause].add(fromNs, toNs);
      this.reported[cause].keepLatest(SPELLS_KEPT);
    }
    this.examined = this.window.count;
    this.examinedNs = this.last?.timeNs ?? 0;
    this.hasWaiters = false;
  }

  private size(): number {
    return Math.min(1024, this.last?.size ?? this.threadsSeen);
  }

  private outstanding(): TaskSpan[] {
    // At the end of the stream the running ones have come through task().
    const tasks = this.last?.outstanding.filter((task) => task.poolThread < 0 || !this.info.ended) ?? [];
    return tasks.map((task) => spanOf(task, task.stack));
  }

  private spellsOf(tasks: readonly TaskSpan[], recent: readonly TaskSpan[]): Spell[] {
    const { stallThresholdNs: thresholdNs } = this.info;
    const outstanding = this.outstanding();
    return findSpells(
      tasks.filter((task) => waitNs(task) >= thresholdNs),
      {
        size: this.size(),
        cores: this.last?.cores ?? Infinity,
        thresholdNs,
        firstStartNs: Math.min(this.firstStartNs, ...outstanding.map((task) => task.startNs)),
        reported: this.reported,
        ranDuring: (periods) => this.window.ranDuring(periods, this.examined).concat(recent, outstanding),
      },
    );
  }

  private continuedReplay({ cause, fromNs, toNs }: Spell): PoolReplay | undefined {
    const replay = this.replays.get(cause);
    return replay && toNs > replay.fromNs && this.reported[cause].meets(fromNs, toNs) ? replay : undefined;
  }

  private replay(spell: Spell, recent: readonly TaskSpan[]): PoolReplay {
    const { cause, fromNs, toNs, holders, waiters } = spell;
    const continued = this.continuedReplay(spell);
    const replay = continued ?? new PoolReplay(this.size(), fromNs);
    const belongs = (task: TaskSpan): boolean =>
      task.submitNs < toNs && task.endNs > replay.fromNs && (cause !== 'dns-limit' || isLookup(task));
    const tasks = continued ? recent.filter(belongs) : [...new Set(holders.concat(waiters))];
    const busyShare = cause === 'dns-limit' ? 1 : Math.max(0.25, Math.min(1, occupancy(spell, this.size())));
    replay.add(tasks, this.load.within(replay.fromNs, toNs), busyShare);
    return replay;
  }

  private occurrenceOf(spell: Spell, replay: PoolReplay | undefined): Occurrence {
    const { cause, fromNs, toNs, judgedFromNs, holders, waiters } = spell;
    const reported = this.reported[cause];
    const [{ name }] = sharesOf(holders, (task) => heldNs(task, spell));
    const { culprit, stack } = this.submitters.blameFor(holders.filter((task) => task.name.name === name));
    const newNs = (task: TaskSpan): number =>
      heldNs(task, spell) - reported.totalWithin(Math.max(task.startNs, judgedFromNs), Math.min(task.endNs, toNs));
    return {
      cause,
      culprit,
      stack,
      taskName: name,
      pid: this.info.pid,
      startNs: fromNs,
      durationNs: toNs - fromNs,
      longestWaitNs: waiters.reduce((longest, task) => Math.max(longest, waitNs(task)), 0),
      ongoing: false,
      countedNs: reported.totalWithin(fromNs, toNs),
      holders: sharesOf(holders, newNs, (task) => reported.totalWithin(task.startNs, task.endNs) === 0),
      waiters: sharesOf(waiters, waitNs),
      conclude: () => replay?.conclude(cause) ?? {},
    };
  }
}
