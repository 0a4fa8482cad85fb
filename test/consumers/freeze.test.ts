// Uses util-linux to decide which thread runs first when a stopped process continues.
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { MS, PRELUDE, project, start } from '../support/run';
import { reportOf } from '../support/traces';

const CORE = /Cpus_allowed_list:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1];

test.each(['', 'process.exit()', 'tracer.stop()'])(
  "a stop is a stall though the trace ends before the tracer's thread wakes: %j",
  async (ending) => {
    // The scheduler may still let that thread go first, in about one round of three.
    for (let round = 0; round < 5; round++) {
      const cwd = project({
        'main.cjs': `${PRELUDE} const tracer = trace({ file: 'trace.loopscope' });
          process.stdin.on('data', () => { ${ending} }); setTimeout(print, 100, 0);`,
      });
      const { child, printed, finished } = start(['-c', CORE, process.execPath, 'main.cjs'], {
        cwd,
        command: 'taskset',
      });
      await printed(/0/);
      const threads = `/proc/${child.pid}/task`;
      const collector = readdirSync(threads).find(
        (id) => readFileSync(`${threads}/${id}/comm`, 'utf8') === 'loopscope\n',
      );
      execFileSync('chrt', ['--idle', '--pid', '0', collector]);
      child.kill('SIGSTOP');
      await sleep(300);
      child.stdin.end('wake');
      child.kill('SIGCONT');
      await finished;
      const [finding] = reportOf(join(cwd, 'trace.loopscope')).findings;
      expect(finding?.cause).toBe('descheduled');
      expect(finding.maxNs).toBeGreaterThan(200 * MS);
    }
  },
);
