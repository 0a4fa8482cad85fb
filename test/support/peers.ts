import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { project, ROOT } from './run';

/** A project that also has prom-client and OpenTelemetry. */
export function projectWithPeers(files = {}) {
  const folder = project(files);
  for (const name of ['prom-client', '@opentelemetry'])
    symlinkSync(join(ROOT, 'node_modules', name), join(folder, 'node_modules', name));
  return folder;
}
