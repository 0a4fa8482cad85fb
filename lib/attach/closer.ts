// A program: `closer.js TARGETS`, with the processes as JSON. It waits for its input to close, which means
// that the command that signalled them has died or given up. Then it closes each one's inspector, whenever
// that opens. It ends once it has, or the signal can open nothing any more, or the process has ended.
import type { Identity } from './procfs';

const DAY_MS = 86_400_000;

process.stdin.resume().on('close', () => {
  // Nearly every closer is dismissed before it needs this.
  const { closeWhenOpen } = require('./inspector-visit') as typeof import('./inspector-visit');
  for (const target of JSON.parse(process.argv[2]) as Identity[]) closeWhenOpen(target, DAY_MS).catch(() => false);
});
