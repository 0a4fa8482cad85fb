import { statSync, truncateSync } from 'node:fs';
import type { ChunkHeader } from '../format/chunk';
import { ChunkFile } from '../format/chunk-file';
import type { Decoder } from '../format/decoder';
import type { Observer } from './observer';
import { createPipeline } from './pipeline';

export interface TailOptions {
  /** Time 0, on this machine's `process.hrtime.bigint()` clock. */
  originNs: bigint;
  /** The byte at which to begin. */
  offset?: number;
  accepts?: (header: ChunkHeader) => boolean;
}

/** Follows a file that processes on this machine are still writing. */
export class TraceTail {
  damaged = false;
  private readonly decoder: Decoder;
  private offset: number;

  constructor(
    private readonly path: string,
    observer: Observer,
    private readonly options: TailOptions,
  ) {
    this.decoder = createPipeline(observer);
    this.offset = options.offset ?? 0;
  }

  /** Decodes what has been written since the last call, and reports any stall that is going on. */
  catchUp(): void {
    const { originNs, accepts } = this.options;
    const file = new ChunkFile(this.path);
    try {
      for (const header of file.headers(this.offset)) {
        const payload = accepts?.(header) === false ? undefined : file.payloadOf(header);
        if (payload) this.decoder.push({ header, payload }, originNs);
      }
      this.damaged ||= file.damaged || this.decoder.damaged || file.size < this.offset;
      this.offset = file.offset;
    } finally {
      file.close();
    }
    this.decoder.pause();
  }

  /**
   * Empties a temporary file that holds `leastBytes` or more, if all of it has been read. Its writers
   * append, so they go on at the start. A chunk that lands between the two calls shows as lost.
   */
  discardRead(leastBytes: number): void {
    if (this.offset < leastBytes || statSync(this.path).size !== this.offset) return;
    truncateSync(this.path);
    this.offset = 0;
  }
}
