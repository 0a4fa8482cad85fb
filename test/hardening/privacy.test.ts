// A trace can be shared: it holds the names of code, and none of the program's data.
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cli, evaluate, node, PRELUDE, project } from '../support/run';
import { reportOf } from '../support/traces';

const STALL = 'for (const end = Date.now() + 120; Date.now() < end; );';
const secretsIn = (file: string) => readFileSync(file, 'latin1').match(/secret\w*/gi) ?? [];

async function recordNode(args: string[], files = {}, env = {}) {
  const cwd = project(files);
  const { code, stderr } = await cli(['record', '--microtasks', '--', process.execPath, ...args], { cwd, env });
  expect(code, stderr).toBe(0);
  return join(cwd, 'trace.loopscope');
}

test('no argument, host name, variable or pattern is recorded', async () => {
  const main = `${PRELUDE} setTimeout(async function handler() {
    fs.stat('secretPath', () => {});
    fs.writeFile('secretFile', 'secretContent', () => {});
    require('node:dns').lookup('localhost', () => {});
    require('node:crypto').pbkdf2('secretPassword', 'secretSalt', 1, 8, 'sha256', () => {});
    const pattern = new RegExp('^(a+)+$|' + process.argv[2] + process.env.TOKEN);
    for (const end = Date.now() + 150; Date.now() < end; ) pattern.test('a'.repeat(18) + 'secretSubject');
    eval('/* secretEval */ ${STALL}');
    new Function('secretParameter', '${STALL}')();
  }, 1);`;
  const file = await recordNode(
    ['main.cjs', '--key=secretArgument'],
    { 'main.cjs': main },
    { TOKEN: 'secretVariable' },
  );
  expect(Object.keys(reportOf(file).pools[0].tasks)).toEqual(expect.arrayContaining(['fs.stat', 'dns.lookup']));
  expect(readFileSync(file, 'latin1')).toContain('handler');
  expect(readFileSync(file, 'latin1')).not.toContain('localhost');
  expect(secretsIn(file)).toEqual([]);
});

test('code given on the command line or in a URL is not recorded', async () => {
  const stallIn = (name: string) => `setTimeout(function ${name}() { /* secretCode */ ${STALL} }, 1);`;
  const file = await recordNode(
    [
      `--import=data:text/javascript,${stallIn('fromDataUrl')}`,
      '--import=./module.mjs?secretQuery#secretFragment',
      '-e',
      stallIn('fromEval'),
    ],
    { 'module.mjs': stallIn('fromModule') },
  );
  for (const name of ['fromDataUrl', 'fromModule', 'fromEval']) expect(readFileSync(file, 'latin1')).toContain(name);
  expect(secretsIn(file)).toEqual([]);
});

test('an inline source map is recorded without its sources', async () => {
  const section = (line: number) => ({
    offset: { line, column: 0 },
    map: { version: 3, names: ['sourcesContent'], sources: ['a.ts'], sourcesContent: ['"]secret\\'], mappings: 'AAAA' },
  });
  const map = Buffer.from(JSON.stringify({ version: 3, sections: [section(0), section(1)] })).toString('base64');
  const main = `setTimeout(() => { ${STALL} }, 1);\n//# ${'sourceMappingURL'}=data:application/json;base64,${map}`;
  const file = await recordNode(['main.cjs'], { 'main.cjs': main });
  expect(readFileSync(file, 'latin1').match(/"sourcesContent":\[\],"mappings"/g)).toHaveLength(2);
  expect(secretsIn(file)).toEqual([]);
});

test('only its owner can read a trace, whatever the umask and the file that it replaces', async () => {
  const cwd = project({ 'umask.cjs': 'process.umask(0);' });
  for (const name of ['replaced', 'recorded']) writeFileSync(join(cwd, name), '', { mode: 0o644 });
  await evaluate("process.umask(0); trace({ file: 'new' }); trace({ file: 'replaced' }); print(0);", { cwd });
  await cli(['record', '-o', 'recorded', '--', process.execPath, '-e', '0'], { cwd });
  await node(['-r', './umask.cjs', '-r', 'loopscope/register', '-e', '0'], {
    cwd,
    env: { LOOPSCOPE_FILE: 'preloaded' },
  });
  for (const name of ['new', 'replaced', 'recorded', 'preloaded'])
    expect(statSync(join(cwd, name)).mode & 0o777, name).toBe(0o600);
});
