/** Passes on work's progress as the part from `from` to `to` of a larger job's. */
export function* asPart<Result>(work: Generator<number, Result>, from: number, to: number): Generator<number, Result> {
  try {
    for (;;) {
      const step = work.next();
      if (step.done) return step.value;
      yield from + step.value * (to - from);
    }
  } finally {
    work.return(undefined as Result);
  }
}
