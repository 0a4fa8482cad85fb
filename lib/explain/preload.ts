// Loaded with --require ahead of the script, which so stays the real entry point. It labels what
// the script writes and passes it on at once, so nothing is reordered or held back.
import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { StringDecoder } from 'node:string_decoder';
import { stripVTControlCharacters } from 'node:util';
import { checkOptions } from '../capture/options';
import { Session } from '../capture/session';
import { watchJobs } from './jobs';
import { formatLabel, LineLabeller } from './labels';
import { Locator } from './locator';
import { type Entry, MAX_ENTRIES, MAX_SOURCE_LINES, shorten, toMark } from './marks';
import { type ExplainSettings, SETTINGS_VARIABLE } from './settings';

function labelWrites(stream: NodeJS.WriteStream, locator: Locator, keep: (entry: Entry) => boolean): void {
  const write = stream.write as (...args: unknown[]) => boolean;
  const labeller = new LineLabeller();
  const decoder = new StringDecoder();
  const isError = stream === process.stderr;
  function labelled(this: unknown, chunk: unknown, ...rest: unknown[]): boolean {
    const encoding = typeof rest[0] === 'string' ? rest[0] : 'utf8';
    const bytes = typeof chunk === 'string' && Buffer.isEncoding(encoding) ? Buffer.from(chunk, encoding) : chunk;
    if (!(bytes instanceof Uint8Array) || bytes.length === 0) return write.call(this, chunk, ...rest);

    const { iteration, phase } = locator.turn();
    const { place, isModuleTop } = locator.look();
    const lines = stripVTControlCharacters(decoder.write(bytes)).split(/\r?\n/, MAX_ENTRIES + 2);
    if (lines.at(-1) === '') lines.pop();
    for (const line of lines) keep({ kind: 'print', text: shorten(line), isError, isModuleTop, ...place });
    return write.call(this, labeller.label(bytes, formatLabel(iteration, phase, place.queue, stream)), ...rest);
  }
  Object.defineProperty(stream, 'write', { value: labelled, writable: true, configurable: true });
}

function explain({ script, file, stepThrough }: ExplainSettings): void {
  const session = new Session(checkOptions({ file, append: true }));
  const locator = new Locator(session, script);
  const mark = (entry: Entry): void => session.core.mark(toMark(entry));
  let room = MAX_ENTRIES;
  const keep = (entry: Entry): boolean => {
    if (room < 0) return false;
    room = entry.kind === 'full' ? -1 : room - 1;
    mark(room < 0 ? { kind: 'full' } : entry);
    return room >= 0;
  };

  mark({ kind: 'script', name: shorten(basename(script)) });
  labelWrites(process.stdout, locator, keep);
  labelWrites(process.stderr, locator, keep);
  if (!stepThrough) return;
  const source = readFileSync(script, 'utf8').trimEnd();
  for (const line of source.split(/\r?\n/, MAX_SOURCE_LINES)) mark({ kind: 'source', text: shorten(line) });
  watchJobs(locator, keep);
}

// The script's workers and child processes inherit neither the variable nor the flag.
const settings = process.env[SETTINGS_VARIABLE];
if (settings) {
  delete process.env[SETTINGS_VARIABLE];
  process.execArgv.splice(process.execArgv.indexOf(__filename) - 1, 2);
  explain(JSON.parse(settings));
}
