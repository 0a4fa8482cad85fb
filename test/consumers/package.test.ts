// The release tarball, as users install it.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { beforeAll, describe, expect, test } from 'vitest';
import webpack from 'webpack';
import {
  emptyProject,
  expectFullReport,
  expectToWork,
  installed,
  nodeOf,
  pathWithoutCompiler,
  succeed,
  TARBALL,
  TOOLS,
} from '../support/release';
import { node, ROOT } from '../support/run';

let cwd: string;
beforeAll(async () => {
  cwd = await installed();
});

test.each([20, 22, 24, 26])('records, reports and exports on Node %i', (major) => expectToWork(cwd, nodeOf(major)));

test('installs again with `npm ci`, offline and with no compiler, with scripts on or off', async () => {
  expect(readFileSync(join(cwd, 'package-lock.json'), 'utf8')).not.toContain('hasInstallScript');
  for (const flag of ['--ignore-scripts', '--no-ignore-scripts']) {
    await succeed(cwd, ['npm', 'ci', '--offline', '--no-audit', flag], { PATH: pathWithoutCompiler() });
    await expectToWork(cwd);
  }
});

test('names an optional peer that is missing', async () => {
  for (const [entry, peer] of [
    ['prometheus', 'prom-client'],
    ['otel', '@opentelemetry/api'],
  ]) {
    const { stderr } = await node(['-e', `require('loopscope/${entry}').collectMetrics()`], { cwd });
    expect(stderr).toContain(`run "npm install ${peer}"`);
  }
});

test('passes publint and arethetypeswrong', async () => {
  expect(await succeed(ROOT, ['node_modules/.bin/publint', 'run', TARBALL, '--strict'])).not.toMatch(/Errors|Warnings/);
  expect(await succeed(ROOT, ['node_modules/.bin/attw', TARBALL])).toContain('No problems found');
});

describe('the prebuilds', () => {
  /** Runs app.cjs under a launcher, through which `record` could not start it. */
  async function expectToTrace(launcher: string[], file: string) {
    await succeed(cwd, [...launcher, '--require', 'loopscope/register', 'app.cjs'], { LOOPSCOPE_FILE: file });
    expectFullReport(JSON.parse(await succeed(cwd, ['node_modules/.bin/loopscope', 'report', file, '--json'])));
  }

  test.each([
    ['x64', 'X86-64'],
    ['arm64', 'AArch64'],
  ])('for %s need only glibc 2.28, and pass libstdc++ types to V8', async (arch, machine) => {
    const folder = join(cwd, `node_modules/loopscope/prebuilds/linux-${arch}`);
    const files = readdirSync(folder).sort();
    expect(files).toEqual([...[115, 127, 137, 147].map((abi) => `loopscope-v8.${abi}.node`), 'loopscope.node']);
    for (const file of files) {
      const elf = await succeed(folder, ['readelf', '--wide', '--file-header', '--dynamic', '--dyn-syms', file]);
      expect(elf).toContain(machine);
      expect(elf).toContain('NODELETE');
      expect(elf).not.toMatch(/GLIBCXX|CXXABI|libstdc\+\+|libgcc|RPATH|RUNPATH|NSt3__1/);
      const minors = [...elf.matchAll(/GLIBC_2\.(\d+)/g)].map(([, minor]) => Number(minor));
      expect(Math.max(...minors)).toBeLessThanOrEqual(28);
      if (file !== 'loopscope.node') expect(elf).toMatch(/UND _ZN2v8\w+St10unique_ptr/);
      for (const path of [ROOT, TOOLS]) expect(readFileSync(join(folder, file)).includes(path)).toBe(false);
    }
  });

  test('run on glibc 2.28 itself', async () => {
    const libraries = join(TOOLS, 'release-toolchain/x86_64-conda-linux-gnu/sysroot/lib64');
    const launcher = [join(libraries, 'ld-linux-x86-64.so.2'), '--library-path', libraries, nodeOf(22)];
    const version = await succeed(cwd, [...launcher, '-p', 'process.report.getReport().header.glibcVersionRuntime']);
    expect(version).toBe('2.28\n');
    await expectToTrace(launcher, 'old-glibc.loopscope');
  });

  test('run on arm64, under qemu', async () => {
    const root = join(TOOLS, 'node-arm64');
    const launcher = ['qemu-aarch64', '-L', root, join(root, 'usr/bin/node')];
    expect(await succeed(cwd, [...launcher, '-p', 'process.arch'])).toBe('arm64\n');
    await expectToTrace(launcher, 'arm64.loopscope');
  });
});

describe('bundled', () => {
  const bundlers = {
    esbuild: (outfile, isExternal) =>
      build({
        absWorkingDir: cwd,
        entryPoints: ['entry.cjs'],
        outfile,
        bundle: true,
        platform: 'node',
        external: isExternal ? ['loopscope'] : [],
      }),
    webpack: async (filename, isExternal) => {
      const externals = isExternal && { externals: [/^loopscope/], externalsType: 'commonjs' };
      const options = { context: cwd, entry: './entry.cjs', output: { path: cwd, filename }, ...externals };
      const stats = await promisify(webpack)({
        ...options,
        target: 'node',
        mode: 'production',
        optimization: { minimize: false },
      });
      expect(stats.compilation.errors).toEqual([]);
    },
  };

  test.each(Object.keys(bundlers))('by %s, it works as an external; inlined, it says how to fix that', async (name) => {
    writeFileSync(
      join(cwd, 'entry.cjs'),
      "console.log(require('loopscope').trace().currentPhase(), require('loopscope/health').healthCheck().status().healthy);",
    );
    await bundlers[name](`${name}/external.cjs`, true);
    expect(await succeed(cwd, [process.execPath, `${name}/external.cjs`])).toBe('script true\n');
    await bundlers[name](`${name}/inlined.cjs`, false);
    const { stderr } = await node([`${name}/inlined.cjs`], { cwd });
    expect(stderr).toMatch(/LoopscopeError]?: loopscope has a native addon and cannot be bundled: mark it as external/);
  });
});

test('without a prebuild, the error names the platform and a command that mends it', { timeout: 600_000 }, async () => {
  const elsewhere = await installed('a folder with spaces');
  const prebuilds = join(elsewhere, 'node_modules/loopscope/prebuilds');
  const complaint = async () =>
    (await node(['node_modules/.bin/loopscope', 'record', 'node'], { cwd: elsewhere })).stderr;
  writeFileSync(join(prebuilds, 'linux-x64/loopscope.node'), 'not an addon');
  expect(await complaint()).toMatch(
    /^loopscope: the addon for linux-x64 does not load here .*"npx loopscope build"\n$/,
  );
  rmSync(prebuilds, { recursive: true });
  const [, command] = /^loopscope: there is no addon for linux-x64; .*"(.+)"\n$/.exec(await complaint());

  const env = { PATH: pathWithoutCompiler() };
  const failed = await node(['node_modules/.bin/loopscope', 'build'], { cwd: elsewhere, env });
  expect(failed.stderr).toMatch(/\nloopscope: the build failed.*needs Python 3, make and a C\+\+20 compiler\n$/);
  expect(failed.code).toBe(2);

  expect(await succeed(elsewhere, command.split(' '), { npm_config_offline: 'true' })).toContain('Built the addons');
  await expectToWork(elsewhere);
});

test('installs from a git URL, by compiling', { timeout: 900_000 }, async () => {
  const fromGit = emptyProject();
  await succeed(fromGit, ['npm', 'install', `git+file://${ROOT}`, '--prefer-offline', '--no-audit', '--no-fund']);
  await expectToWork(fromGit);
});
