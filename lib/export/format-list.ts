import { closestName } from '../capture/options';
import { LoopscopeError } from '../errors';
import type { Format } from './job';

export const FORMAT_NAMES = ['perfetto', 'chrome', 'speedscope', 'pprof', 'folded', 'ndjson'] as const;
export type ExportFormat = (typeof FORMAT_NAMES)[number];

interface FormatInfo {
  /** How its files' names end. The first is the usual one. */
  endings: readonly string[];
  /** What its viewer bears; absent if it has no timeline to thin. */
  maxSlices?: number;
  isBinary?: true;
  isGzipped?: true;
  howToOpen: string;
}

export const FORMATS: Record<ExportFormat, FormatInfo> = {
  perfetto: {
    endings: ['.pftrace', '.perfetto-trace', '.perfetto'],
    maxSlices: 2_000_000,
    isBinary: true,
    howToOpen: 'open it at https://ui.perfetto.dev',
  },
  chrome: {
    endings: ['.chrome.json', '.json'],
    maxSlices: 500_000,
    howToOpen: "load it in the Performance panel of Chrome's DevTools",
  },
  speedscope: {
    endings: ['.speedscope.json', '.speedscope'],
    maxSlices: 500_000,
    howToOpen: 'open it at https://www.speedscope.app',
  },
  pprof: {
    endings: ['.pb.gz', '.pprof'],
    isBinary: true,
    isGzipped: true,
    howToOpen: 'open it with go tool pprof',
  },
  folded: { endings: ['.folded', '.collapsed'], howToOpen: 'draw it with flamegraph.pl --countname ns' },
  ndjson: { endings: ['.ndjson', '.jsonl'], howToOpen: 'it has one event on each line' },
};

export function loadFormat(name: ExportFormat): Format {
  return require(`./formats/${name}`).write;
}

/** The format that is named or, failing that, the one that the output's name ends like. */
export function chooseFormat(given: unknown, outputName = ''): ExportFormat {
  const choices = `the formats are ${FORMAT_NAMES.join(', ')}`;
  if (given === undefined) {
    const [longest] = FORMAT_NAMES.flatMap((name) => FORMATS[name].endings.map((ending) => ({ name, ending })))
      .filter(({ ending }) => outputName.toLowerCase().endsWith(ending))
      .sort((left, right) => right.ending.length - left.ending.length);
    if (longest) return longest.name;
    throw new LoopscopeError(`choose a format: ${choices}`);
  }
  const wanted = String(given).trim().toLowerCase();
  const format = FORMAT_NAMES.find((name) => name === wanted);
  if (format) return format;
  const closest = closestName(wanted, FORMAT_NAMES);
  throw new LoopscopeError(`unknown format "${given}"; ${closest ? `did you mean "${closest}"?` : choices}`);
}
