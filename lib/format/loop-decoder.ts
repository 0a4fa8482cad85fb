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
/** Sums of times are exact for 104 days, and then drift a little. */
const ROUNDING_NS = 1e8;
/** By the low three bits of a record. */
const PHASE_OF_KIND = Uint8Array.of(POLL, 0, PhaseId.check, PhaseId.timers, PhaseId.close, PENDING_AFTER_POLL);

/** Decodes one loop's chunks. A phase is reported when the next one begins. */
export class LoopDecoder {
  private polls = 0;
  private code: number = PhaseId.unknown;
  private isOpen = false;
  /** When the open phase began, when its wait ended, and the latest time that the chunk can hold. */
  private startNs = Number.NaN;
  private lastNs = Number.NaN;
  private latestNs = Number.NaN;
  /** The pool's depth for the next phase. */
  private queued = -1;
  private running = -1;

  constructor(
    readonly info: LoopInfo,
    readonly sink: LoopSink,
  ) {}

  decode(payload: Payload, endNs: number): void {
    const { info } = this;
    this.polls = payload.varint();
    this.code = this.phaseCode(payload);
    const waitedNs = payload.varint();
    this.readDepth(payload.varint(), payload.varint());
    this.beginPhase();
    const trueStartNs = endNs - payload.varint();
    const openWaitNs = payload.varint();
    // A phase that began before the first chunk that we see is counted from that chunk's start.
    this.startNs = this.isOpen ? info.open.startNs : Math.max(trueStartNs, payload.startNs);
    this.lastNs = trueStartNs + waitedNs;
    this.latestNs = endNs + ROUNDING_NS;
    this.isOpen = false;

    for (this.readCommonRecords(payload); payload.position < payload.bytes.length; this.readCommonRecords(payload)) {
      this.readRecord(payload);
    }

    const { code, startNs, lastNs } = this;
    this.isOpen = true;
    // A poll that began before `startNs` has slept that much less since.
    const clippedNs = lastNs < startNs || startNs === payload.startNs ? Math.max(0, startNs - trueStartNs) : 0;
    const waitNs = Math.min(Math.max(0, openWaitNs - clippedNs), Math.max(0, endNs - startNs));
    info.open = { phase: code === PENDING_AFTER_POLL ? PENDING : code, startNs, waitNs };
  }

  /** Phase boundaries of up to three bytes. It is kept this small so that V8 inlines the whole analysis into it. */
  private readCommonRecords(payload: Payload): void {
    const { bytes } = payload;
    let at = payload.position;
    while (at + 2 < bytes.length) {
      let head = bytes[at];
      const kind = head & 7;
      if (kind >= DEPTH_KIND || kind === WAKE_KIND) break;
      if (head < 0x80) {
        at += 1;
      } else if (bytes[at + 1] < 0x80) {
        head = (head & 0x7f) | (bytes[at + 1] << 7);
        at += 2;
      } else if (bytes[at + 2] < 0x80) {
        head = (head & 0x7f) | ((bytes[at + 1] & 0x7f) << 7) | (bytes[at + 2] << 14);
        at += 3;
      } else {
        break;
      }
      this.enter(PHASE_OF_KIND[kind], head >> 3, 0);
    }
    payload.position = at;
  }

  private readRecord(payload: Payload): void {
    // After a sleep of 13 days, the head has too many bits for a double to keep its lowest.
    const kind = payload.bytes[payload.position] & 7;
    const value = Math.floor(payload.varint() / 8);
    if (kind === WAKE_KIND) {
      this.lastNs += value;
    } else if (kind < DEPTH_KIND) {
      this.enter(PHASE_OF_KIND[kind], value, 0);
    } else if (kind === DEPTH_KIND) {
      this.readDepth(Math.floor(value / 8), (value & 7) === 7 ? payload.varint() : value & 7);
    } else if (value === Tag.boundary) {
      this.enter(this.phaseCode(payload), payload.varint(), 0);
    } else if (value === Tag.gap) {
      this.enter(this.phaseCode(payload), payload.varint(), payload.varint());
      this.polls += payload.varint();
    } else {
      const note = payload.tagged(value);
      if (note) this.sink.note(note);
    }
  }

  /** Ends the open phase, in whose place `lostPhases` may have been dropped. */
  private enter(next: number, elapsedNs: number, lostPhases: number): void {
    const { startNs, lastNs } = this;
    const boundaryNs = lastNs + elapsedNs;
    if (boundaryNs > this.latestNs) throw new MalformedChunk();
    if (boundaryNs >= startNs) {
      if (lostPhases > 0) this.sink.lost(lostPhases, startNs, boundaryNs - startNs);
      else this.report(startNs, boundaryNs - startNs, lastNs > startNs ? lastNs - startNs : 0, next);
      this.startNs = boundaryNs;
    }
    this.code = next;
    this.lastNs = boundaryNs;
    if (next === POLL) this.polls++;
    this.beginPhase();
  }

  /** Reports the open phase as far as it is known. */
  close(isGap: boolean): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    const { open, endNs, ended } = this.info;
    const isInterrupted = ended === 'cut' || ended === 'stuck';
    const next = isGap || ended === 'budget' ? GAP : isInterrupted ? CUT_SHORT : SCRIPT;
    if (endNs > open.startNs) this.report(open.startNs, endNs - open.startNs, open.waitNs, next);
  }

  private report(startNs: number, durationNs: number, waitNs: number, next: number): void {
    const { code } = this;
    // An iteration is counted at its poll, which the first three phases come before.
    this.info.iteration = code >= PENDING && code <= PREPARE ? this.polls + 1 : this.polls;
    this.sink.phase(code === PENDING_AFTER_POLL ? PENDING : code, startNs, durationNs, waitNs, next);
  }

  private readDepth(queued: number, running: number): void {
    if (!(this.info.flags & Flag.pool)) return;
    this.queued = queued;
    this.running = running;
  }

  private beginPhase(): void {
    this.info.poolQueued = this.queued;
    this.info.poolRunning = this.running;
  }

  private phaseCode(payload: Payload): number {
    const code = payload.varint();
    if (code > PENDING_AFTER_POLL) throw new MalformedChunk();
    return code;
  }
}
