// Perfetto's own trace processor: the WebAssembly build that its UI runs in a Web Worker.
import { readdirSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { compileFunction } from 'node:vm';
import { PbfReader, PbfWriter } from 'pbf';
import { expect } from 'vitest';

// From protos/perfetto/trace_processor/trace_processor.proto.
const Method = { appendTraceData: 1, finalizeTraceData: 2, queryStreaming: 3 };
const Rpc = { seq: 1, request: 2, fatalError: 5, traceData: 101, queryArgs: 103, appendResult: 201, queryResult: 203 };
const CellType = { varint: 2, float: 3, string: 4 };

/** The folder that .ci/steps/exports.sh installs, or the one that PERFETTO_DIR names. */
function engineFolder() {
  const root =
    process.env.PERFETTO_DIR ?? join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'loopscope/perfetto');
  const wasm = readdirSync(root, { recursive: true, encoding: 'utf8' }).find((path) =>
    path.endsWith('trace_processor.wasm'),
  );
  if (!wasm) throw new Error(`there is no trace_processor.wasm under ${root}`);
  return dirname(join(root, wasm));
}

/** The length-delimited fields of a message that have this number. */
function fieldsOf(message: Uint8Array, wanted: number) {
  const reader = new PbfReader(message);
  return reader.readFields((field, found) => field === wanted && found.push(Buffer.from(reader.readBytes())), []);
}

function cellsOf(batch: Uint8Array) {
  const reader = new PbfReader(batch);
  const [types, varints, floats] = [[], [], []];
  reader.readFields((field) => {
    if (field === 1) reader.readPackedVarint(types);
    else if (field === 2) reader.readPackedVarint(varints, true);
    else if (field === 3) reader.readPackedDouble(floats);
  }, null);
  const strings = fieldsOf(batch, 5).join('').split('\0');
  const columns = {
    [CellType.varint]: varints.values(),
    [CellType.float]: floats.values(),
    [CellType.string]: strings.values(),
  };
  return types.map((type) => columns[type]?.next().value ?? null);
}

async function startEngine() {
  const folder = engineFolder();
  const worker = { location: { href: 'file:///' }, onmessage: undefined };
  const scope = {
    self: worker,
    process: undefined,
    importScripts() {},
    WorkerGlobalScope: Object,
    console: { ...console, error() {}, warn() {} },
    XMLHttpRequest: class {
      response: Buffer;
      open(_verb, name) {
        this.response = readFileSync(join(folder, name));
      }
      send() {}
    },
  };
  compileFunction(readFileSync(join(folder, 'engine_bundle.js'), 'utf8'), Object.keys(scope))(...Object.values(scope));
  await setImmediate();
  const received = [];
  const port = { onmessage: undefined, postMessage: (bytes) => received.push(Buffer.from(bytes)) };
  worker.onmessage({ data: port });

  let sequence = 0;
  return (method: number, field?: number, payload?: Uint8Array) => {
    const request = new PbfWriter();
    request.writeMessage(
      1,
      () => {
        request.writeVarintField(Rpc.seq, sequence++);
        request.writeVarintField(Rpc.request, method);
        if (field) request.writeBytesField(field, payload);
      },
      null,
    );
    port.onmessage({ data: request.finish() });
    const replies = fieldsOf(Buffer.concat(received.splice(0)), 1);
    const results = replies.flatMap((reply) =>
      [Rpc.appendResult, Rpc.queryResult].flatMap((id) => fieldsOf(reply, id)),
    );
    const errors = [
      ...replies.flatMap((reply) => fieldsOf(reply, Rpc.fatalError)),
      ...results.flatMap((result) => fieldsOf(result, 2)),
    ];
    if (errors.some((error) => error.length > 0)) throw new Error(errors.join('\n'));
    return results;
  };
}

/** Loads a file, and gives a function that runs SQL on it. An import error throws. */
export async function loadInPerfetto(path: string) {
  const call = await startEngine();
  const bytes = readFileSync(path);
  for (let at = 0; at < bytes.length; at += 2 ** 24)
    call(Method.appendTraceData, Rpc.traceData, bytes.subarray(at, at + 2 ** 24));
  call(Method.finalizeTraceData);

  const query = (sql: string) => {
    const args = new PbfWriter();
    args.writeStringField(1, sql);
    const results = call(Method.queryStreaming, Rpc.queryArgs, args.finish());
    const names = results.flatMap((result) => fieldsOf(result, 1)).map(String);
    const cells = results.flatMap((result) => fieldsOf(result, 3)).flatMap(cellsOf);
    return Array.from({ length: cells.length / names.length }, (_, row) =>
      Object.fromEntries(names.map((name, column) => [name, cells[row * names.length + column]])),
    );
  };
  const problems = query(`
    select name, value from stats where value > 0 and (severity != 'info' or name glob '*misplaced*' or name glob 'flow*')
    union all select 'slices with no end', count(*) from slice where dur < 0 having count(*) > 0`);
  if (problems.length > 0) throw new Error(`Perfetto found faults in ${path}: ${JSON.stringify(problems)}`);
  return query;
}

/** Perfetto must have each phase, wait, task and stall of the trace, with its start and its length. */
export function expectSlicesOf(events, query) {
  const wanted = events.flatMap(({ type, phase, name, startNs, durationNs, waitNs }) => {
    if (type === 'task') return `task ${name} ${startNs} ${durationNs}`;
    if (type === 'stall') return `stall ${phase} ${startNs} ${durationNs}`;
    if (type !== 'phase') return [];
    return [`phase ${phase} ${startNs} ${durationNs}`, ...(waitNs > 0 ? [`wait waiting ${startNs} ${waitNs}`] : [])];
  });
  const found = query(`
    select printf('%s %s %d %d', category, ifnull(extract_arg(arg_set_id, 'debug.phase'), name), ts, dur) line
    from slice where category in ('phase', 'task', 'stall') and depth = 0 or category = 'wait' and depth = 1`);
  expect(wanted.length).toBeGreaterThan(0);
  expect(found.map(({ line }) => line).sort()).toEqual(wanted.sort());
}
