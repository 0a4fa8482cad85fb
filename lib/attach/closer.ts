// A program: `closer.js PID START_TIME`. It waits for its input to close, which means that the command
// that signalled that process has died or given up. Then it closes the inspector, whenever that opens.
// It ends once it has, or the signal can open nothing any more, or the process has ended.

const HOUR_MS = 3_600_000;
const TURN_MS = 60_000;

async function closeInspector(pid: number, startedAt: string): Promise<void> {
  // Nearly every closer is dismissed before it needs any of this.
  const { evaluate, isStillHeld, NO_ERRAND } = require('./inspector-client') as typeof import('./inspector-client');
  const { InspectorSearch, turnOf, watchSignal } = require('./inspector-visit') as typeof import('./inspector-visit');
  const { isAlive } = require('./procfs') as typeof import('./procfs');
  const { inspectorFlagsOf } = require('./target') as typeof import('./target');
  const { inTurn, waitFor } = require('./waiting') as typeof import('./waiting');

  const search = new InspectorSearch(pid);
  const isSpent = watchSignal(pid);
  const isDone = async (): Promise<boolean> => {
    if (!isAlive({ pid, startedAt })) return true;
    const inspector = await search.find();
    if (!inspector) return isSpent();
    // A later attach may be about to use it.
    await inTurn(turnOf(pid, inspectorFlagsOf(pid)), TURN_MS, undefined, async () => undefined);
    await evaluate(inspector, NO_ERRAND, { thenClose: true, signal: AbortSignal.timeout(HOUR_MS) }).catch(
      () => undefined,
    );
    return !isStillHeld(inspector.listener);
  };
  await waitFor(isDone, Infinity);
}

process.stdin.on('close', () => closeInspector(Number(process.argv[2]), process.argv[3])).resume();
