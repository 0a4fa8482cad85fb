// `top` on a real pseudo-terminal, which util-linux's `script` provides.
import { expect, test } from 'vitest';
import { CLI, start } from '../support/run';
import { expectLeftAlone, READY, target } from '../support/targets';

test('top takes over the terminal, shows a hang, and gives the terminal back at q', async () => {
  const app = await target(READY);
  const env = { TERM: 'xterm', NODE: process.execPath, CLI, PID: String(app.pid) };
  const command = 'stty cols 100 rows 30; "$NODE" "$CLI" top "$PID" --interval 250ms; stty -a';
  const top = start(['--quiet', '--return', '--command', command, '/dev/null'], { command: 'script', env });
  await top.printed(/q to quit/);
  await app.ask('(function exportOrders() { block(1500); })()');
  await top.printed(/exportOrders/);
  top.child.stdin?.write('q');
  const { stdout, code } = await top.finished;
  expect(code).toBe(0);
  const [, screen, after] = stdout.split(/\[\?1049[hl]/);
  expect(screen).toContain('[?25h');
  for (const frame of screen.split('[H')) expect(frame.split('\n').length).toBeLessThanOrEqual(30);
  expect(after).toMatch(/ icanon .* echo /s);
  await expectLeftAlone(app.pid);
});
