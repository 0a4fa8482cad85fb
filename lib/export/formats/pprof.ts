// pprof's profile.proto. Its repeated fields may come in any order, so samples are written as they are made.
import { PbfWriter } from 'pbf';
import { buildFlameGraph } from '../flame-graph';
import type { Job } from '../job';

const Profile = {
  sampleType: 1,
  sample: 2,
  mapping: 3,
  location: 4,
  function: 5,
  string: 6,
  timeNanos: 9,
  durationNanos: 10,
} as const;
const ValueType = { type: 1, unit: 2 } as const;
const Sample = { locations: 1, values: 2, label: 3 } as const;
const Label = { key: 1, text: 2 } as const;
const Mapping = { id: 1, hasFunctions: 7, hasFilenames: 8, hasLineNumbers: 9 } as const;
const Location = { id: 1, mapping: 2, line: 4 } as const;
const Line = { function: 1, line: 2 } as const;
const Fn = { id: 1, name: 2, file: 4, startLine: 5 } as const;

const BLOCK_BYTES = 2 ** 16;

export function* write({ reader, output, notes }: Job): Generator<number, void> {
  const graph = yield* buildFlameGraph(reader);
  notes.push(...graph.notes);

  let pbf = new PbfWriter();
  const strings = new Map([['', 0]]);
  const text = (value: string): number => {
    if (!strings.has(value)) strings.set(value, strings.size);
    return strings.get(value) as number;
  };
  /** A message whose fields are all numbers, and any that `more` writes. */
  const message = (field: number, numbers: Record<number, number>, more?: () => void): void =>
    pbf.writeMessage(
      field,
      () => {
        for (const [key, value] of Object.entries(numbers)) pbf.writeVarintField(Number(key), value);
        more?.();
      },
      null,
    );

  message(Profile.sampleType, { [ValueType.type]: text('wall'), [ValueType.unit]: text('nanoseconds') });
  pbf.writeVarintField(Profile.timeNanos, reader.wallOriginMs * 1e6 + reader.range.fromNs);
  pbf.writeVarintField(Profile.durationNanos, reader.range.toNs - reader.range.fromNs);
  // Without a mapping that says so, pprof looks for a binary to take names from.
  message(Profile.mapping, {
    [Mapping.id]: 1,
    [Mapping.hasFunctions]: 1,
    [Mapping.hasFilenames]: 1,
    [Mapping.hasLineNumbers]: 1,
  });
  for (const [index, frame] of graph.frames.entries()) {
    const id = index + 1;
    // pprof tells functions apart by name alone.
    const name = frame.function === '(anonymous)' ? `anonymous ${frame.file}:${frame.line}` : frame.function;
    message(Profile.function, {
      [Fn.id]: id,
      [Fn.name]: text(name),
      [Fn.file]: text(frame.file),
      [Fn.startLine]: frame.line,
    });
    message(Profile.location, { [Location.id]: id, [Location.mapping]: 1 }, () =>
      message(Location.line, { [Line.function]: id, [Line.line]: frame.line }),
    );
  }
  for (const loop of graph.loops) {
    for (const { path, selfNs } of loop.stacks()) {
      message(Profile.sample, {}, () => {
        pbf.writePackedVarint(Sample.locations, path.map((frame) => frame + 1).reverse());
        pbf.writePackedVarint(Sample.values, [selfNs]);
        message(Sample.label, { [Label.key]: text('pid'), [Label.text]: text(String(loop.pid)) });
        message(Sample.label, { [Label.key]: text('thread'), [Label.text]: text(String(loop.threadId)) });
      });
      if (pbf.pos < BLOCK_BYTES) continue;
      output.bytes(pbf.finish());
      pbf = new PbfWriter();
      yield 1;
    }
  }
  for (const value of strings.keys()) pbf.writeStringField(Profile.string, value);
  output.bytes(pbf.finish());
}
