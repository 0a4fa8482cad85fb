// Drives the page of `loopscope view` in Chromium.
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Browser, Page } from 'playwright-core';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import type { Finding, Report } from '../../lib';
import { launchChromium } from '../support/chromium';
import { cli, MS, project, ROOT, record, until } from '../support/run';
import { reportOf } from '../support/traces';

const MARKUP = '</script><img src=x>';
let browser: Browser;
let page: Page;
/** Errors, refusals by the page's policy, and requests for anything but the page. */
const troubles: string[] = [];

beforeAll(async () => {
  browser = await launchChromium();
});
afterAll(() => browser?.close());
afterEach(async () => {
  await page?.close();
  expect(troubles.splice(0)).toEqual([]);
});

async function open(trace: string, flags: string[] = [], options = {}) {
  const path = join(dirname(trace), 'page.html');
  expect(await cli(['view', trace, '-o', path, ...flags])).toMatchObject({ code: 0 });
  const url = pathToFileURL(path).href;
  page = await browser.newPage({ viewport: { width: 1400, height: 1000 }, offline: true, ...options });
  page.on('pageerror', (error) => troubles.push(error.message));
  page.on('console', (message) => message.type() === 'error' && troubles.push(message.text()));
  page.on('request', (request) => request.url() !== url && troubles.push(request.url()));
  await page.goto(url);
  await page.waitForSelector('main');
}

const twoFrames = () =>
  page.evaluate('new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))');
const textOf = (selector: string) => page.locator(selector).allInnerTexts();
const track = (name: string, section = '#timeline') => page.locator(`${section} canvas[aria-label="${name}"]`).first();

async function range() {
  await twoFrames();
  const { fromNs, toNs } = await page.locator('#timeline .readout').evaluate((readout) => ({ ...readout.dataset }));
  return { fromNs: Number(fromNs), toNs: Number(toNs), lengthNs: Number(toNs) - Number(fromNs) };
}

/** Moves the pointer to a share of a track's width. */
async function pointAt(canvas, share: number, y = 8) {
  await canvas.scrollIntoViewIfNeeded();
  const box = await canvas.boundingBox();
  await page.mouse.move(box.x + box.width * share, box.y + y, { steps: 2 });
}

async function hoverTime(name: string, timeNs: number) {
  const { fromNs, lengthNs } = await range();
  await pointAt(track(name), (timeNs - fromNs) / lengthNs);
  return page.locator('.tooltip').innerText();
}

async function drag(canvas, from: number, to: number) {
  await pointAt(canvas, from);
  await page.mouse.down();
  await pointAt(canvas, to);
  await page.mouse.up();
}

async function middlePixel(canvas) {
  await until(() => canvas.evaluate((element) => element.width > 0));
  await twoFrames();
  return canvas.evaluate((element) => [
    ...element.getContext('2d').getImageData(element.width / 2, element.height - 2, 1, 1).data,
  ]);
}

describe('a trace with findings', () => {
  let trace: string;
  let report: Report;
  let stall: Finding;
  beforeAll(async () => {
    trace = await record(`const tracer = trace();
      const hostile = { ${JSON.stringify(MARKUP)}() { const end = Date.now() + 600; while (Date.now() < end); } };
      setTimeout(() => { tracer.mark(${JSON.stringify(MARKUP)}); hostile[${JSON.stringify(MARKUP)}](); setTimeout(fill, 300); }, 300);
      function fill() { for (let i = 0; i < 16; i++) require('node:crypto').pbkdf2('a', 'b', 600000, 32, 'sha256', () => {}); }`);
    report = await reportOf(trace);
    stall = report.findings.find((finding) => finding.phase === 'timers' && finding.maxNs >= 590 * MS);
  });
  const chooseStall = () => page.locator('.finding').nth(report.findings.indexOf(stall)).click();

  test('the findings come first, and a click zooms to one', async () => {
    await open(trace);
    expect(await textOf('.finding .headline strong')).toEqual(report.findings.map((finding) => finding.cause));
    expect((await range()).lengthNs).toBe(report.durationNs);
    await chooseStall();
    const { fromNs, toNs, lengthNs } = await range();
    const { startNs, durationNs } = stall.worst;
    expect([fromNs <= startNs, toNs >= startNs + durationNs, lengthNs < 2 * durationNs]).toEqual([true, true, true]);
    expect(await middlePixel(track('Phases'))).toEqual([0xe6, 0x9f, 0x00, 255]);
    expect(await page.locator('.brush').isVisible()).toBe(true);
  });

  test('hovering gives the details of phases, stalls, marks and tasks, and names stay text', async () => {
    await open(trace);
    const middleNs = stall.worst.startNs + stall.worst.durationNs / 2;
    expect(await hoverTime('Phases', middleNs)).toMatch(/^timers\s+duration\s+[\d.]+ m?s/);
    expect(await hoverTime('Stalls', middleNs)).toContain(`${stall.cause} in timers`);
    expect(await hoverTime('Marks', stall.worst.startNs + (await range()).lengthNs / 20)).toContain(MARKUP);
    const pool = report.findings.find((finding) => finding.cause === 'pool-saturation');
    const busyNs = pool.worst.startNs + pool.worst.durationNs / 2;
    expect(await hoverTime('Thread 0', busyNs)).toMatch(/crypto\.pbkdf2\s+in the queue/);
    expect(await hoverTime('Queue', busyNs)).toMatch(/tasks queued\s+[1-9]/);
    expect(await textOf('.frame')).toContain(MARKUP);
    expect(await page.locator('img').count()).toBe(0);
  });

  test('the brush chooses a range and moves it; dragging pans, and the wheel zooms', async () => {
    await open(trace);
    const share = async () => Object.values(await range()).map((ns) => ns / report.durationNs);
    const near = (...values) => values.map((value) => expect.closeTo(value, 2));
    await drag(track('Delay', '#overview'), 0.5, 0.25);
    expect(await share()).toEqual(near(0.25, 0.5, 0.25));
    await drag(track('Delay', '#overview'), 0.3, 0.55);
    expect(await share()).toEqual(near(0.5, 0.75, 0.25));
    await drag(track('Phases'), 0.2, 0.6);
    expect(await share()).toEqual(near(0.4, 0.65, 0.25));
    await page.keyboard.down('Control');
    await page.mouse.wheel(0, -100);
    await page.keyboard.up('Control');
    await until(async () => (await share())[2] < 0.2);
    await track('Delay', '#overview').dblclick();
    expect(await share()).toEqual([0, 1, 1]);
  });

  test('the flame graph follows the range, and zooms to a frame', async () => {
    await open(trace);
    await chooseStall();
    await page.locator('#timeline .tracks').press('+');
    await page.keyboard.press('+');
    await until(async () =>
      (await page.locator('.frame').first().getAttribute('aria-label')).match(/^timers: .*100\.0%/),
    );
    await page.getByRole('button', { name: 'Show all', exact: true }).click();
    await until(async () => (await page.locator('.frame.tone-script').count()) > 0);
    const frame = page.locator('.frame', { hasText: MARKUP }).first();
    await frame.click();
    expect(await frame.evaluate((element) => element.style.width)).toBe('100%');
    await page.keyboard.press('Escape');
    expect(await frame.evaluate((element) => element.style.width)).not.toBe('100%');
    expect(await page.locator('.frame[aria-label^="listOnTimeout"]').count()).toBe(0);
    await page.getByLabel('Every library frame').check();
    expect(await page.locator('.frame[aria-label^="listOnTimeout"]').count()).toBeGreaterThan(0);
  });

  test('the keyboard alone reaches a finding, pans, zooms and visits the stalls', async () => {
    await open(trace);
    await page.keyboard.press('Tab');
    await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    expect(await page.locator('.finding').first().getAttribute('aria-current')).toBe('true');
    await until(async () => {
      await page.keyboard.press('Tab');
      return page.locator('#timeline .tracks:focus').count();
    });
    for (const key of ['0', '+', '+']) await page.keyboard.press(key);
    const zoomed = await range();
    expect(zoomed.lengthNs).toBeCloseTo(report.durationNs / 2.25, -1);
    await page.keyboard.press('ArrowRight');
    expect((await range()).fromNs).toBeCloseTo(zoomed.fromNs + zoomed.lengthNs / 5, 0);
    await page.keyboard.press('0');
    await until(async () => {
      await page.keyboard.press('n');
      return (await page.locator('.tooltip').innerText()).includes(`${stall.cause} in timers`);
    });
  });

  test('it follows the dark theme and the switch, and a phase keeps its colour', async () => {
    await open(trace, [], { colorScheme: 'dark' });
    await chooseStall();
    const look = async () => [
      await page.evaluate('getComputedStyle(document.body).backgroundColor'),
      await middlePixel(track('Phases')),
    ];
    const dark = await look();
    await page.getByRole('button', { name: 'Switch between light and dark' }).click();
    expect([dark[0], ...(await look())]).toEqual(['rgb(15, 18, 24)', 'rgb(244, 245, 247)', dark[1]]);
  });

  test('on a phone nothing is wider than the screen', async () => {
    await open(trace, [], { viewport: { width: 390, height: 800 } });
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(390);
  });
});

test('a quiet trace says what it does not have', async () => {
  await open(await record('setTimeout(() => {}, 50);', ['--no-profile', '--stall-threshold', '30s']));
  expect(await textOf('.empty strong')).toEqual(['No findings', 'Stacks were not sampled']);
});

test('a cluster has a loop for each process, and a finding chooses its own', async () => {
  const trace = await record(`const cluster = require('node:cluster');
    if (cluster.isPrimary) for (let i = 0; i < 3; i++) cluster.fork();
    else setTimeout(function work() { if (cluster.worker.id === 2) spin(500); cluster.worker.disconnect(); }, 300);`);
  const { findings, loops } = await reportOf(trace);
  await open(trace);
  expect(await textOf('#overview option')).toEqual(loops.map(({ pid }) => `pid ${pid}, main thread`));
  expect(await page.locator('#timeline canvas[aria-label="Phases"]').count()).toBe(4);
  await page.locator('#overview select').selectOption({ index: 0 });
  const at = findings.findIndex((finding) => finding.maxNs >= 500 * MS);
  await page.locator('.finding').nth(at).click();
  await twoFrames();
  expect(await page.locator('#overview select').inputValue()).toContain(`pid ${findings[at].worst.pid},`);
  expect(await page.locator('.chosen summary').innerText()).toContain(`pid ${findings[at].worst.pid},`);
});

test('the step-through lights the phase, and shows the queues and the output so far', async () => {
  const trace = join(project(), 'puzzle.loopscope');
  await cli(['explain', join(ROOT, 'examples/puzzles/between-callbacks.cjs'), '-o', trace]);
  await open(trace);
  const state = async () => ({
    phase: await textOf('.cycle [aria-current]'),
    line: (await textOf('.source [aria-current]'))[0].trim(),
    ticks: await textOf('.queue-nextTick li'),
    promises: await textOf('.queue-promise li'),
    output: await textOf('.output li:visible > span:last-child'),
  });
  expect(await state()).toMatchObject({ phase: ['script'], ticks: [], promises: [], output: ['end of script'] });
  for (let step = 0; step < 5; step++) await page.keyboard.press('ArrowRight');
  expect(await state()).toEqual({
    phase: ['check'],
    line: "process.nextTick(() => console.log('nextTick'));",
    ticks: ['nextTick, line 12'],
    promises: ['await, line 4', 'queueMicrotask, line 11'],
    output: ['end of script', 'first immediate', 'task begins'],
  });
  await page.getByRole('button', { name: 'Next' }).click();
  expect((await state()).ticks).toEqual([]);
  await page.keyboard.press('End');
  expect(await state()).toMatchObject({ phase: ['timers'], promises: [], output: { length: 9 } });
});
