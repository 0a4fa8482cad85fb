import { TraceTail } from '../analysis/trace-tail';
import { LoopscopeError } from '../errors';
import { Summary } from '../report/summary';
import type { Report } from '../report/types';
import { feed } from './receivers';
import type { Session } from './session';

const WRITE_WAIT_MS = 200;

/**
 * A tracer's running report. One that records to a file reads that file back when it is asked, so
 * that until then it costs the loop nothing. Any other is fed its chunks as they gather.
 */
export class Stats {
  private readonly summary = new Summary();
  private readonly tail: TraceTail | undefined;
  private fileIsGone = false;
  readonly receive: (chunks: Buffer) => void;

  constructor(
    private readonly session: Session,
    file: string | undefined,
  ) {
    const { originNs, process, stream } = session.native;
    this.receive = feed(session, this.summary);
    if (file === undefined) return;
    this.tail = new TraceTail(file, this.summary, {
      originNs,
      offset: session.native.file?.sizeAtOpen,
      // The pool's stream is shared with this process's other tracers of the file.
      accepts: (header) =>
        header.process === process &&
        (header.isPool
          ? header.startNs >= originNs && header.endNs <= (session.stoppedAtNs ?? header.endNs)
          : header.stream === stream),
    });
  }

  report(): Report {
    const { session, tail } = this;
    session.flush();
    if (tail) this.readBack(tail);
    const toNs = Number((session.stoppedAtNs ?? process.hrtime.bigint()) - session.native.originNs);
    const report = this.summary.report({
      range: { fromNs: 0, toNs },
      wallOriginMs: session.wallOriginMs,
      damaged: this.fileIsGone || tail?.damaged === true,
    });
    // Neither a file nor a live feed tells of the chunks that the file has just had to drop.
    report.lostEvents = Math.max(report.lostEvents, session.native.file?.droppedEvents() ?? 0);
    if (tail && report.loops.length === 0) report.damaged = true;
    return report;
  }

  private readBack(tail: TraceTail): void {
    this.session.native.file?.waitUntilWritten(WRITE_WAIT_MS);
    try {
      tail.catchUp();
    } catch (error) {
      if (!(error instanceof LoopscopeError)) throw error;
      this.fileIsGone = true;
    }
  }
}
