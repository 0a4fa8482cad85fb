const TEXT_BLOCK = 2 ** 16;

/** What a format has written, and the destination has yet to take. */
export class Output {
  private blocks: Uint8Array[] = [];
  private pending = '';

  /** Whether a format that is not reading the trace should yield. */
  get hasBlocks(): boolean {
    return this.blocks.length > 0;
  }

  text(text: string): void {
    this.pending += text;
    if (this.pending.length >= TEXT_BLOCK) this.seal();
  }

  /** `bytes` must not be changed afterwards. */
  bytes(bytes: Uint8Array): void {
    this.seal();
    this.blocks.push(bytes);
  }

  take(): Uint8Array[] {
    this.seal();
    return this.blocks.splice(0);
  }

  private seal(): void {
    if (this.pending) this.blocks.push(Buffer.from(this.pending));
    this.pending = '';
  }
}
