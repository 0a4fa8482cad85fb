// The one file. No text from the trace is ever in its markup: all of that is inside the base64.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import type { TraceReader } from '../analysis/trace-reader';
import { MEGABYTE } from '../units';
import type { PageData } from './data';
import { gather } from './gather';

const MAX_PAGE_BYTES = 10 * MEGABYTE;
/** An ordinary trace that is thinned to this takes about half of those bytes. */
const MAX_SLICES = 600_000;
const MIN_SLICES = 1000;

const hashOf = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

function toHtml(data: PageData): string {
  const [script, style] = ['main.js', 'page.css'].map((name) => readFileSync(join(__dirname, 'page', name), 'utf8'));
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src ${hashOf(script)}; style-src ${hashOf(style)}; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>loopscope</title>
<style>${style}</style>
</head>
<body>
<p class="empty">This page of a loopscope trace needs JavaScript. If it stays like this, download it and open it in a browser.</p>
<script id="data" type="application/octet-stream">${gzipSync(JSON.stringify(data), { level: 4 }).toString('base64')}</script>
<script>${script}</script>
</body>
</html>
`;
}

export interface Page {
  html: string;
  /** What is missing from the trace, and what the page has left out. */
  notes: string[];
}

/** Yields the share that is done. A trace that packs badly is read again, and thinned more. */
export function* makePage(reader: TraceReader, maxBytes = MAX_PAGE_BYTES): Generator<number, Page> {
  for (let maxSlices = MAX_SLICES; ; ) {
    const data = yield* gather(reader, maxSlices);
    const html = toHtml(data);
    const bytes = Buffer.byteLength(html);
    if (bytes < maxBytes || maxSlices === MIN_SLICES) return { html, notes: [...data.caveats, ...data.omissions] };
    maxSlices = Math.max(MIN_SLICES, Math.floor((maxSlices * maxBytes) / bytes / 2));
  }
}
