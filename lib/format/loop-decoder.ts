import { MalformedChunk, type Payload } from './payload';
import { Flag, PhaseId, Tag } from './records';
import { CUT_SHORT, GAP, type LoopInfo, type LoopSink } from './streams';

const {
  script: SCRIPT,
  pending: PENDING,
  prepare: PREPARE,
  poll: POLL,
  pendingAfterPoll: PENDING_AFTER_POLL,
} = PhaseId;
const WAKE_KIND = 1;
const DEPTH_KIND = 6;
const TAGGED_KIND = 7;
/** Sums of times are exact for 104 days, and then drift a little. */
const ROUNDING_NS = 1e8;
/** By the low three bits of a record. */
const PHASE_OF_KIND = Uint8Array.of(POLL, 0, PhaseId.check, PhaseId.timers, PhaseId.close, PENDING_AFTER_POLL);

/** Decodes one loop's chunks. A phase is reported when the next one begins. */
export class LoopDecoder {
  private polls = 0;
  private code: number = PhaseId.unknown;
  private isOpen = false;
  private readonly hasPool: boolean;

  constructor(
    readonly info: LoopInfo,
    readonly sink: LoopSink,
  ) {
    this.hasPool = (info.flags & Flag.pool) !== 0;
  }

  decode(payload: Payload, endNs: number): void {
    const { info } = this;
    this.polls = payload.varint();
    let code = this.phaseCode(payload);
    const waitedNs = payload.varint();
    let queued = payload.varint();
    let running = payload.varint();
    this.setDepth(queued, running);
    const trueStartNs = endNs - payload.varint();
    const openWaitNs = payload.varint();
    // A phase that began before the first chunk that we see is counted from that chunk's start.
    let startNs = this.isOpen ? info.open.startNs : Math.max(trueStartNs, payload.startNs);
    let lastNs = trueStartNs + waitedNs;
    this.isOpen = false;

    const length = payload.bytes.length;
    while (payload.position < length) {
      // After a sleep of 13 days, the head has too many bits for a double to keep its lowest.
      const kind = payload.bytes[payload.position] & 7;
      const head = payload.varint();
      let value = head < 0x40000000 ? head >> 3 : Math.floor(head / 8);
      let next: number;
      let lostPhases = 0;
      if (kind === WAKE_KIND) {
        lastNs += value;
        continue;
      }
      if (kind < DEPTH_KIND) {
        next = PHASE_OF_KIND[kind];
      } else if (kind !== TAGGED_KIND) {
        queued = Math.floor(value / 8);
        running = (value & 7) === 7 ? payload.varint() : value & 7;
        continue;
      } else if (value === Tag.boundary || value === Tag.gap) {
        const isGap = value === Tag.gap;
        next = this.phaseCode(payload);
        value = payload.varint();
        if (isGap) {
          lostPhases = payload.varint();
          this.polls += payload.varint();
        }
      } else {
        const note = payload.tagged(value);
        if (note) this.sink.note(note);
        continue;
      }

      const boundaryNs = lastNs + value;
      if (boundaryNs > endNs + ROUNDING_NS) throw new MalformedChunk();
      if (boundaryNs >= startNs) {
        if (lostPhases > 0) this.sink.lost(lostPhases, startNs, boundaryNs - startNs);
        else this.report(code, startNs, boundaryNs - startNs, lastNs > startNs ? lastNs - startNs : 0, next);
        startNs = boundaryNs;
      }
      code = next;
      lastNs = boundaryNs;
      if (code === POLL) this.polls++;
      this.setDepth(queued, running);
    }

    this.code = code;
    this.isOpen = true;
    // A poll that began before `startNs` has slept that much less since.
    const clippedNs = lastNs < startNs || startNs === payload.startNs ? Math.max(0, startNs - trueStartNs) : 0;
    const waitNs = Math.min(Math.max(0, openWaitNs - clippedNs), Math.max(0, endNs - startNs));
    info.open = { phase: code === PENDING_AFTER_POLL ? PENDING : code, startNs, waitNs };
  }

  /** Reports the open phase as far as it is known. */
  close(isGap: boolean): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    const { open, endNs, ended } = this.info;
    const next = isGap || ended === 'budget' ? GAP : ended === 'cut' ? CUT_SHORT : SCRIPT;
    if (endNs > open.startNs) this.report(this.code, open.startNs, endNs - open.startNs, open.waitNs, next);
  }

  private report(code: number, startNs: number, durationNs: number, waitNs: number, next: number): void {
    // An iteration is counted at its poll, which the first three phases come before.
    this.info.iteration = code >= PENDING && code <= PREPARE ? this.polls + 1 : this.polls;
    this.sink.phase(code === PENDING_AFTER_POLL ? PENDING : code, startNs, durationNs, waitNs, next);
  }

  private setDepth(queued: number, running: number): void {
    if (!this.hasPool) return;
    this.info.poolQueued = queued;
    this.info.poolRunning = running;
  }

  private phaseCode(payload: Payload): number {
    const code = payload.varint();
    if (code > PENDING_AFTER_POLL) throw new MalformedChunk();
    return code;
  }
}
