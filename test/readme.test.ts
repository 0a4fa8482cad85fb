// Runs the README's examples as they are written.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { cli, node, project, ROOT, start } from './support/run';

const readme = readFileSync(join(ROOT, 'README.md'), 'utf8');
const blocks = (language: string) =>
  [...readme.matchAll(/```(\w+)\n(.*?)```/gs)].filter((block) => block[1] === language).map((block) => block[2]);

test('the library example names its slow function', async () => {
  const { stdout, code } = await node(['app.js'], { cwd: project({ 'app.js': blocks('js')[0] }) });
  expect(code).toBe(0);
  expect(stdout).toMatch(/^\d+ ms in timers: long-callback, slow$/m);
});

test('every command runs', async () => {
  const cwd = project({ 'app.js': "setTimeout(() => console.log('done'), 10);" });
  const service = start(['--inspect-port=0', '-e', "setInterval(() => {}, 20); console.log('up');"]);
  await service.printed(/up/);
  const commands = [
    ...blocks('sh')
      .join('')
      .matchAll(/^npx loopscope (.*?) *(#.*)?$/gm),
  ].map(([, words]) => words);
  expect(commands.length).toBeGreaterThan(5);
  for (const command of commands) {
    const words = command.replace('4242', String(service.child.pid)).replace('30s', '300ms').split(' ');
    const { code, stderr } = await cli(words[0] === 'top' ? [...words, '--once'] : words, { cwd });
    expect(code, `${command}: ${stderr}`).toBe(0);
  }
  service.child.kill();
  expect(readdirSync(cwd)).toEqual(expect.arrayContaining(['trace.loopscope', 'trace.html', 'trace.pftrace']));
});

test('every link in the manual leads somewhere', () => {
  const pages = [
    'README.md',
    'CHANGELOG.md',
    ...readdirSync(join(ROOT, 'docs'))
      .filter((name) => name.endsWith('.md'))
      .map((name) => `docs/${name}`),
  ];
  const anchorsOf = (path: string) =>
    [...readFileSync(path, 'utf8').matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  for (const page of pages) {
    for (const [link, file, anchor] of readFileSync(join(ROOT, page), 'utf8').matchAll(
      /\]\((?!http)([^)#]*)#?([^)]*)\)/g,
    )) {
      const target = join(ROOT, file ? join(dirname(page), file) : page);
      expect(existsSync(target), `${page}: ${link}`).toBe(true);
      if (anchor) expect(anchorsOf(target), `${page}: ${link}`).toContain(anchor);
    }
  }
});
