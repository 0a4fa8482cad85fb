// Loading this starts nothing, and loads neither the addon nor the analysis.
import type { Selection } from './analysis/trace-reader';
import type { TraceOptions } from './capture/options';
import { Tracer } from './capture/tracer';
import type { ExportOptions, ExportResult } from './export/export-trace';
import type { Trace } from './open-trace';

export type { Capabilities, Capability } from './capture/capabilities';
export type { PoolNow, TracerEvents } from './capture/tracer';
export { LoopscopeError } from './errors';
export type {
  Frame,
  GcEvent,
  GcKind,
  LostEvent,
  MarkEvent,
  MicrotasksEvent,
  Phase,
  PhaseEvent,
  RecordedEvent,
  StallCause,
  StallEvent,
  TaskEvent,
  TaskKind,
  TraceEvent,
} from './events';
export type { ExportFormat } from './export/format-list';
export type * from './report/types';
export type { ExportOptions, ExportResult, Selection, Trace, TraceOptions, Tracer };

/** Starts tracing this thread's loop and the process's thread pool. A bad option or path throws. */
export function trace(options: TraceOptions = {}): Tracer {
  return new Tracer(options);
}

/** Opens a trace file. One that is missing, empty, foreign or of a newer format throws. */
export function openTrace(file: string, selection: Selection = {}): Trace {
  return new (require('./open-trace') as typeof import('./open-trace')).Trace(file, selection);
}

/** Converts a trace file for another viewer or tool. */
export function exportTrace(file: string, options: ExportOptions): Promise<ExportResult> {
  return (require('./export/export-trace') as typeof import('./export/export-trace')).exportTrace(file, options);
}
