// Perfetto's protobuf format: one TracePacket for each begin, end, instant and counter reading.
// The field numbers are those of protos/perfetto/trace in Perfetto's source.
import { PbfWriter } from 'pbf';
import type { Job } from '../job';
import { exportTimeline } from '../timeline/draw';
import type { Counter, Details, Label, TimelineWriter, Track, TrackInfo } from '../timeline/model';
import { PacketBuffer } from './perfetto-packets';

const TRACE_PACKET = 1;
const Packet = { sequenceId: 10, internedData: 12, sequenceFlags: 13, trackDescriptor: 60 } as const;
const INCREMENTAL_STATE_CLEARED = 1;
const Descriptor = { uuid: 1, name: 2, process: 3, thread: 4, parentUuid: 5, counter: 8 } as const;
const ProcessField = { pid: 1, name: 6 } as const;
const ThreadField = { pid: 1, tid: 2, name: 5 } as const;
const Interned = { categories: 1, eventNames: 2, annotationNames: 3 } as const;
const EventField = { categoryIid: 3, annotation: 4, nameIid: 10, name: 23 } as const;
const Annotation = { nameIid: 1, bool: 2, string: 6 } as const;
const EventType = { begin: 1, end: 2, instant: 3, counter: 4 } as const;

function encode(write: (pbf: PbfWriter) => void): Uint8Array {
  const pbf = new PbfWriter();
  write(pbf);
  return pbf.finish();
}

const nest = (pbf: PbfWriter, field: number, write: () => void): void => pbf.writeMessage(field, write, null);

/** Tracks are named by their ids, and processes by their pids, which no id equals. */
class PerfettoWriter implements TimelineWriter {
  readonly pool = 'flows';
  /** By field of InternedData. */
  private readonly iids = [0, 1, 2, 3].map(() => new Map<string, number>());
  private readonly labels = new Map<Label, Uint8Array>();
  /** Nearly every annotation has the same key as the one before. */
  private lastKey = '';
  private lastKeyIid = 0;

  constructor(private readonly packets: PacketBuffer) {
    this.packet((pbf) => pbf.writeVarintField(Packet.sequenceFlags, INCREMENTAL_STATE_CLEARED));
  }

  process(pid: number, name: string): void {
    this.describe(pid, (pbf) =>
      nest(pbf, Descriptor.process, () => {
        pbf.writeVarintField(ProcessField.pid, pid);
        pbf.writeStringField(ProcessField.name, name);
      }),
    );
  }

  track({ pid, id, name }: TrackInfo): Track {
    this.describe(id, (pbf) =>
      nest(pbf, Descriptor.thread, () => {
        pbf.writeVarintField(ThreadField.pid, pid);
        pbf.writeVarintField(ThreadField.tid, id);
        pbf.writeStringField(ThreadField.name, name);
      }),
    );
    return {
      begin: (label, timeNs, details, flow) => this.event(EventType.begin, id, label, timeNs, details, flow, false),
      end: (timeNs) => {
        this.packets.open(EventType.end, id, timeNs);
        this.packets.close();
      },
      instant: (label, timeNs, details, flow, endsFlow = false) =>
        this.event(EventType.instant, id, label, timeNs, details, flow, endsFlow),
    };
  }

  counter(pid: number, id: number, name: string): Counter {
    this.describe(id, (pbf) => {
      pbf.writeVarintField(Descriptor.parentUuid, pid);
      pbf.writeStringField(Descriptor.name, name);
      nest(pbf, Descriptor.counter, () => {});
    });
    return (timeNs, value) => {
      this.packets.open(EventType.counter, id, timeNs);
      this.packets.counterValue(value);
      this.packets.close();
    };
  }

  private event(
    type: number,
    track: number,
    label: Label,
    timeNs: number,
    details: Details | undefined,
    flow: number | undefined,
    endsFlow: boolean,
  ): void {
    const { packets } = this;
    const named = this.labels.get(label) ?? this.encodeLabel(label);
    packets.open(type, track, timeNs);
    packets.fields(named);
    if (flow) packets.flow(flow, endsFlow);
    for (const key in details) {
      const value = details[key];
      if (typeof value === 'number') packets.numberAnnotation(this.keyOf(key), value);
      else if (value !== undefined) packets.fields(encode((pbf) => this.annotate(pbf, key, value)));
    }
    packets.close();
  }

  /** The fields of a TrackEvent that are the same wherever the label is used. */
  private encodeLabel(label: Label): Uint8Array {
    const { category, name, frame } = label;
    const fields = encode((pbf) => {
      pbf.writeVarintField(EventField.categoryIid, this.intern(Interned.categories, category));
      // There can be any number of different marks, so they are not remembered.
      if (category === 'mark') pbf.writeStringField(EventField.name, name);
      else pbf.writeVarintField(EventField.nameIid, this.intern(Interned.eventNames, name));
      if (frame?.file) this.annotate(pbf, 'source', `${frame.file}:${frame.line}`);
    });
    if (category !== 'mark') this.labels.set(label, fields);
    return fields;
  }

  private annotate(pbf: PbfWriter, key: string, value: string | boolean): void {
    nest(pbf, EventField.annotation, () => {
      pbf.writeVarintField(Annotation.nameIid, this.keyOf(key));
      if (typeof value === 'string') pbf.writeStringField(Annotation.string, value);
      else pbf.writeBooleanField(Annotation.bool, value);
    });
  }

  private keyOf(key: string): number {
    if (key !== this.lastKey) {
      this.lastKeyIid = this.intern(Interned.annotationNames, key);
      this.lastKey = key;
    }
    return this.lastKeyIid;
  }

  private intern(table: number, text: string): number {
    return this.iids[table].get(text) ?? this.define(table, text);
  }

  private define(table: number, text: string): number {
    const iid = this.iids[table].size + 1;
    this.iids[table].set(text, iid);
    this.packet((pbf) =>
      nest(pbf, Packet.internedData, () =>
        nest(pbf, table, () => {
          pbf.writeVarintField(1, iid);
          pbf.writeStringField(2, text);
        }),
      ),
    );
    return iid;
  }

  private describe(uuid: number, write: (pbf: PbfWriter) => void): void {
    this.packet((pbf) =>
      nest(pbf, Packet.trackDescriptor, () => {
        pbf.writeVarintField(Descriptor.uuid, uuid);
        write(pbf);
      }),
    );
  }

  private packet(write: (pbf: PbfWriter) => void): void {
    this.packets.definition(
      encode((pbf) =>
        nest(pbf, TRACE_PACKET, () => {
          pbf.writeVarintField(Packet.sequenceId, 1);
          write(pbf);
        }),
      ),
    );
  }
}

export function* write(job: Job): Generator<number, void> {
  const packets = new PacketBuffer(job.output);
  yield* exportTimeline(job, new PerfettoWriter(packets));
  packets.flush();
}
