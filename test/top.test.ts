import { readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { PHASES } from '../lib/events';
import { MS, until } from './support/run';
import { ANSWERS, built, expectLeftAlone, READY, target } from './support/targets';

const { LiveModel } = built('cli/top-screen/live-model');
const { layOutFrame, layOutLines } = built('cli/top-screen/layout');
const HANGS = "function hang() { say('ready'); while (!require('fs').existsSync('go')) block(20); } ";

describe.concurrent('top', () => {
  test('prints plain lines into a pipe, and goes on while the loop is stuck', async () => {
    const app = await target(HANGS + READY);
    const top = app.run('top', '--interval', '250ms');
    await top.printed(/main thread: utilization 0\.0%; delay p50 0, p99 0, max 0/);
    const answer = app.ask('hang()');
    await top.printed(/stuck for \d+ ms, .*\n[\s\S]*stuck for [\d.]+ s, sync-io in poll: hang \(app\.cjs:1\)/);
    expect(top.output.stdout).toMatch(/utilization 100\.0%; .* poll 100\.0%/);
    writeFileSync(join(app.cwd, 'go'), '');
    await answer;
    await top.printed(/stall of [\d.]+ s, sync-io in poll: hang .*\n[\s\S]*utilization 0\.0%/);
    const { code, stdout } = await top.interrupt();
    expect(code).toBe(0);
    expect(stdout).toMatch(/^(\d{4}-\S+Z pid \d+, [^\p{Cc}]+\n)+$/u);
    expect(stdout.match(/stall of .*hang/g)).toHaveLength(1);
    await expectLeftAlone(app.pid);
    expect(readdirSync(app.scratch)).toEqual([]);
  });

  test('shows a pool that was full before it came', async () => {
    const app = await target(
      `require('child_process').execSync('mkfifo pipe');
       for (let count = 0; count < 16; count++) require('fs').open('pipe', () => {}); ${READY}`,
    );
    const top = app.run('top', '--interval', '250ms');
    await top.printed(/pool: 4( of 4)? running, 12 queued \(peak 12\), 0 done/);
    await app.ask("require('fs').stat('.', () => {})");
    await top.printed(/13 queued/);
    app.child.kill('SIGKILL');
    expect(await top.finished).toMatchObject({ code: 0, stderr: expect.stringContaining('has ended') });
  });

  test('--once says where a program is stuck', async () => {
    const app = await target(`${HANGS} setImmediate(function serve() { hang(); });`);
    const { code, stdout } = await app.run('top', '--once', '--timeout', '1m').finished;
    expect(code).toBe(0);
    expect(stdout).toMatch(/STUCK \d+ for .*: hang \(app\.cjs:1\)\n(.*\n)*? +at serve \(app\.cjs:1\)/);
    await expectLeftAlone(app.pid);
  });

  test('--once says what it can of a native call that it cannot enter', async () => {
    const app = await target(
      `require('child_process').execSync('echo ready; read line', { stdio: 'inherit' }); ${ANSWERS}`,
    );
    const { code, stdout } = await app.run('top', '--once', '--timeout', '1s').finished;
    expect({ code, stdout }).toEqual({ code: 0, stdout: expect.stringMatching(/^STUCK \d+, blocked .*read line/) });
    app.child.stdin.write('\n');
    await until(() => /Debugger attached/.test(app.output.stderr));
    await expectLeftAlone(app.pid);
  });

  test('keeps emptying its temporary file, which goes even if it is killed', async () => {
    const app = await target(`(function turn() { setImmediate(turn); })(); ${READY}`);
    const top = app.run('top', '--interval', '250ms');
    await top.printed(/utilization/);
    const file = join(app.scratch, readdirSync(app.scratch)[0], 'live.loopscope');
    let largest = 0;
    await until(() => {
      const { size } = statSync(file);
      largest = Math.max(largest, size);
      return size < largest;
    }, 100_000);
    top.output.stdout = '';
    await top.printed(/(utilization (?!0\.0)[\s\S]*){3}/);
    top.child.kill('SIGKILL');
    await expectLeftAlone(app.pid);
    await until(() => readdirSync(app.scratch).length === 0);
  });
});

const POLL = PHASES.indexOf('poll');
const context = { title: 'node \x1b[2J', wallOriginMs: 0, notices: [] };
const loopInfo = (pid: number) => ({
  pid,
  threadId: 0,
  flags: 0,
  endNs: 0,
  open: { phase: POLL, startNs: 0, waitNs: 0 },
});

test('counts each nanosecond in one frame, wherever the frames cut the phases', () => {
  const length = fc.integer({ min: 0, max: 1000 });
  const polls = fc.array(fc.record({ waitNs: length, busyNs: length, cuts: fc.array(length, { maxLength: 3 }) }));
  fc.assert(
    fc.property(polls, (phases) => {
      const [model, info] = [new LiveModel(), loopInfo(1)];
      const loop = model.loop(info);
      let [shownBusyNs, shownToNs, nowNs] = [0, 0, 0];
      const frame = (endNs: number, waitNs: number) => {
        Object.assign(info, { endNs, open: { phase: POLL, startNs: nowNs, waitNs } });
        shownBusyNs += (model.take(new Set([1])).loops[0].figures?.utilization ?? 0) * (endNs - shownToNs);
        shownToNs = endNs;
      };
      for (const { waitNs, busyNs, cuts } of phases) {
        for (const cut of cuts.toSorted((left, right) => left - right))
          if (cut <= waitNs + busyNs) frame(nowNs + cut, Math.min(cut, waitNs));
        loop.phase(POLL, nowNs, waitNs + busyNs, waitNs);
        nowNs += waitNs + busyNs;
      }
      frame(nowNs, 0);
      expect(shownBusyNs).toBeCloseTo(phases.reduce((sum, { busyNs }) => sum + busyNs, 0));
    }),
    { seed: 5 },
  );
});

test('fits any terminal, shows the stuck loop among many, and keeps names as text', () => {
  const model = new LiveModel();
  const pids = Array.from({ length: 30 }, (_, index) => 100 + index);
  const culprit = { function: 'evil\x1b]0;x\x07\n', file: 'a.js', line: 1 };
  const stall = { startNs: 0, durationNs: 90 * MS, cause: 'gc', phase: 'poll', culprit, stack: [culprit] };
  for (const pid of pids) {
    const loop = model.loop({ ...loopInfo(pid), endNs: 90 * MS });
    loop.stall({ ...stall, ongoing: pid === 129 });
  }
  const snapshot = model.take(new Set(pids));
  for (const height of [1, 5, 23, 50, 200]) {
    const lines = layOutFrame(snapshot, context, height).map(({ text }) => text);
    expect(lines.length).toBeLessThanOrEqual(height);
    expect([...lines, ...layOutLines(snapshot, snapshot.stalls)].join('')).not.toMatch(/\p{Cc}/u);
    if (height >= 23) expect(lines.join('\n')).toMatch(/STUCK 129 for 90 ms[\s\S]*LATEST STALLS \(29 in all\)\n.*evil/);
  }
  expect(model.take(new Set([100])).loops).toHaveLength(1);
});
