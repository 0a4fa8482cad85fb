// The page of a trace of 10 million events: its size, how soon it shows, and how long a frame takes.
import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Page } from 'playwright-core';
import { launchChromium } from '../test/support/chromium';
import { bigTrace } from './support/big-trace';
import { figureOf, printTargets, show } from './support/figures';

const EVENTS = 10_000_000;
const LOADS = 5;

// These run in the browser, as text, so that nothing that compiles this file adds to them.

/** From the start of navigation until the timeline has pixels and a frame has gone by. */
const SHOWN_AFTER_MS = `new Promise((resolve) => {
  const look = () => document.querySelector('#timeline .group canvas')?.width
    ? requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))) : requestAnimationFrame(look);
  look();
})`;

/** Each time takes in the key's handler, the drawing, the layout, and turning every canvas into pixels. */
const FRAME_TIMES_MS = `(async () => {
  const tracks = document.querySelector('#timeline .tracks');
  const nextFrame = () => new Promise((resolve) => requestAnimationFrame(resolve));
  const scratch = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
  const level = ['+', 'ArrowRight', 'ArrowLeft'];
  const keys = [...Array(30).fill(level).flat(), ...Array(30).fill('-')];
  const times = [];
  for (const key of keys) {
    await nextFrame();
    let startMs;
    requestAnimationFrame(() => { startMs = performance.now(); });
    const beforeMs = performance.now();
    tracks.dispatchEvent(new KeyboardEvent('keydown', { key }));
    const handlerMs = performance.now() - beforeMs;
    await nextFrame();
    for (const canvas of tracks.querySelectorAll('canvas')) if (canvas.width) scratch.drawImage(canvas, 0, 0);
    scratch.getImageData(0, 0, 1, 1);
    document.body.offsetHeight;
    times.push(handlerMs + performance.now() - startMs);
  }
  return times;
})()`;

async function load(page: Page, path: string): Promise<number> {
  await page.goto('about:blank');
  await page.goto(pathToFileURL(path).href, { waitUntil: 'commit' });
  return page.evaluate<number>(SHOWN_AFTER_MS);
}

async function main(): Promise<void> {
  const trace = bigTrace(EVENTS);
  const path = trace.replace(/\.loopscope$/, '.html');
  const startMs = performance.now();
  execFileSync(process.execPath, [join(__dirname, '../dist/cli/main.js'), 'view', trace, '-o', path], {
    stdio: 'pipe',
  });
  const makingS = (performance.now() - startMs) / 1000;
  const megabytes = statSync(path).size / 1e6;

  const browser = await launchChromium();
  try {
    const page = await browser.newPage({ viewport: { width: 1920, height: 1080 } });
    const loadsMs: number[] = [];
    for (let count = 0; count < LOADS; count++) loadsMs.push(await load(page, path));
    // The main thread's CPU time says much the same on a machine that is busy with other things.
    const devtools = await page.context().newCDPSession(page);
    await devtools.send('Performance.enable', { timeDomain: 'threadTicks' });
    const cpuMs = async (): Promise<number> =>
      1000 *
      ((await devtools.send('Performance.getMetrics')).metrics.find(({ name }) => name === 'TaskDuration')?.value ??
        Number.NaN);
    const beforeMs = await cpuMs();
    const framesMs = (await page.evaluate<number[]>(FRAME_TIMES_MS)).sort((left, right) => left - right);
    const frameCpuMs = ((await cpuMs()) - beforeMs) / framesMs.length;
    const [shown, frame] = [loadsMs, framesMs].map(figureOf);
    const slowMs = framesMs[Math.floor(framesMs.length * 0.95)];
    printTargets(`The page of 10 million events, made in ${makingS.toFixed(1)} s and shown at 1920 × 1080`, [
      ['Size', `${megabytes.toFixed(1)} MB`, 'under 10 MB', megabytes < 10],
      ['Shown after', `${show(shown)} ms`, 'under 2,000 ms', shown.median < 2000],
      ['Pan or zoom frame, median', `${show(frame, 1)} ms`, 'under 16 ms', frame.median < 16],
      ['Pan or zoom frame, 95th percentile', `${slowMs.toFixed(1)} ms`, 'under 16 ms', slowMs < 16],
      ['Pan or zoom frame, mean CPU time', `${frameCpuMs.toFixed(1)} ms`, 'under 16 ms', frameCpuMs < 16],
    ]);
  } finally {
    await browser.close();
  }
}

main();
