// The page as one more adapter over the timeline that the exports draw.
import { PHASES, type Phase } from '../events';
import type { Counter, Details, Label, TimelineWriter, Track, TrackInfo } from '../export/timeline/model';
import { PhaseWriter, SpanWriter } from './column-writers';
import { LOST, WAITING } from './data';
import type { Labels } from './labels';

const MAX_STACK_LANES = 12;
const ignore = (): void => {};
const UNUSED_TRACK: Track = { begin: ignore, end: ignore, instant: ignore };

interface OpenSlice {
  label: Label;
  startNs: number;
  details: Details;
  /** How many stack lanes it and the slices around it take. */
  lanes: number;
  /** Whether it is a frame with a lane, and whether what it calls may have one. */
  hasLane: boolean;
  showsCallees: boolean;
}

export class LoopTrack implements Track {
  readonly phases = new PhaseWriter();
  readonly stacks: SpanWriter[] = [];
  readonly gc = new SpanWriter();
  readonly drains = new SpanWriter();
  readonly instant = ignore;
  private readonly open: OpenSlice[] = [];
  private waitNs = 0;

  constructor(
    readonly process: number,
    private readonly labels: Labels,
  ) {}

  /** A framework's stacks are deep, so of a run of frames that are not the user's only the first has a lane. */
  begin(label: Label, startNs: number, details: Details = {}): void {
    const { lanes = 0, showsCallees = true } = this.open.at(-1) ?? {};
    const isUsers = label.frame !== undefined && this.labels.list[this.labels.ofFrame(label.frame)].tone === 'user';
    const hasLane = label.frame !== undefined && (isUsers || showsCallees) && lanes < MAX_STACK_LANES;
    this.open.push({
      label,
      startNs,
      details,
      hasLane,
      lanes: lanes + Number(hasLane),
      showsCallees: isUsers || !label.frame,
    });
  }

  end(endNs: number): void {
    const { label, startNs, details, lanes, hasLane } = this.open.pop() as OpenSlice;
    const { category, name, frame } = label;
    if (this.open.length === 0) this.addRows(label, startNs, endNs, details);
    else if (category === 'wait') this.waitNs = endNs - startNs;
    else if (category === 'gc') this.gc.add(this.labels.ofName(name, 'gc'), startNs, endNs);
    else if (category === 'microtasks') this.drains.add(this.labels.ofName(name, 'drain'), startNs, endNs);
    else if (frame && hasLane) {
      this.stacks[lanes - 1] ??= new SpanWriter();
      this.stacks[lanes - 1].add(this.labels.ofFrame(frame), startNs, endNs);
    }
  }

  private addRows({ category, name }: Label, startNs: number, endNs: number, details: Details): void {
    const { phases, waitNs } = this;
    const iteration = Number(details.iteration);
    phases.moveTo(startNs);
    if (category === 'phase') {
      phases.add(WAITING, waitNs, iteration);
      phases.add(PHASES.indexOf(name as Phase), endNs - startNs - waitNs, iteration);
    } else if (category === 'merged') {
      const totalsNs = PHASES.map((phase) => Number(details[`${phase}Ns`] ?? 0));
      totalsNs[WAITING] = endNs - startNs - Number(details.busyNs);
      phases.addBlock(totalsNs, iteration, Number(details.phases));
    } else {
      phases.add(LOST, endNs - startNs);
    }
    this.waitNs = 0;
  }
}

class PoolTrack implements Track {
  readonly spans = new SpanWriter();
  readonly instant = ignore;
  private readonly waitsNs: number[] = [];
  private readonly callbackDelaysNs: number[] = [];
  private open = { label: 0, startNs: 0, details: {} as Details };

  constructor(
    readonly name: string,
    private readonly labels: Labels,
  ) {
    Object.assign(this.spans.columns, { waitsNs: this.waitsNs, callbackDelaysNs: this.callbackDelaysNs });
  }

  begin({ name }: Label, startNs: number, details: Details = {}): void {
    const state = details.cancelled ? ' (cancelled)' : details.unfinished ? ' (unfinished)' : '';
    this.open = { label: this.labels.ofName(name + state, 'task'), startNs, details };
  }

  end(endNs: number): void {
    const { label, startNs, details } = this.open;
    this.spans.add(label, startNs, endNs, Number(details.tasks ?? 1), Number(details.runNs ?? endNs - startNs));
    this.waitsNs.push(Number(details.waitNs ?? -1));
    this.callbackDelaysNs.push(Number(details.callbackDelayNs ?? -1));
  }
}

export interface PoolTracks {
  threads: PoolTrack[];
  queued: Array<[timeNs: number, value: number]>;
}

export class PageTimeline implements TimelineWriter {
  readonly pool = 'tasks';
  /** In the order in which a read meets them. */
  readonly loops: LoopTrack[] = [];
  /** By the timeline's number for the process, which unlike a pid is never shared. */
  readonly pools = new Map<number, PoolTracks>();

  constructor(private readonly labels: Labels) {}

  process(pid: number): void {
    this.pools.set(pid, { threads: [], queued: [] });
  }

  track({ kind, pid, name }: TrackInfo): Track {
    if (kind === 'loop') return this.loops[this.loops.push(new LoopTrack(pid, this.labels)) - 1];
    if (kind !== 'pool') return UNUSED_TRACK;
    const track = new PoolTrack(name.replace(/^pool: /, ''), this.labels);
    this.pools.get(pid)?.threads.push(track);
    return track;
  }

  counter(pid: number, _id: number, name: string): Counter {
    const queued = name === 'queued tasks' ? this.pools.get(pid)?.queued : undefined;
    return (timeNs, value) => queued?.push([timeNs, value]);
  }
}
