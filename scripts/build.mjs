// Installs what is missing, then builds whatever is out of date for the Node that runs it.
//   --cmake       use cmake-js and not node-gyp
//   --library     leave out the addons
//   --out FOLDER  put the addons there; LOOPSCOPE_ADDON_DIR makes the library load them
import { execFileSync, execSync } from 'node:child_process';
import { existsSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';

const { values: options } = parseArgs({
  options: { cmake: { type: 'boolean' }, library: { type: 'boolean' }, out: { type: 'string' } },
});
process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const modifiedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const filesIn = (folder) => readdirSync(folder, { recursive: true }).map((path) => join(folder, path));
const isStale = (outputs, inputs) => Math.min(...outputs.map(modifiedAt)) < Math.max(...inputs.map(modifiedAt));

function runTool(script, ...args) {
  try {
    execFileSync(process.execPath, [join('node_modules', script), ...args], { maxBuffer: 2 ** 26, stdio: 'pipe' });
  } catch (error) {
    console.error(`${error.stdout}${error.stderr}`);
    process.exit(1);
  }
}

async function buildAddons() {
  const { ADDON_FILES, addonFolder } = await import('../dist/capture/addon-files.js');
  const { buildEnvironment, placeAddon } = await import('../dist/install/toolchain.js');
  const folder = options.out ?? addonFolder();
  const products = {
    ...Object.fromEntries(Object.entries(ADDON_FILES).map(([target, file]) => [target, join(folder, file)])),
    test_addon: 'out/addons/test_addon.node',
    ...(process.platform === 'linux' && { system_faults: 'out/addons/system_faults.node' }),
  };
  if (
    !isStale(Object.values(products), [...filesIn('native'), ...filesIn('test/addon'), 'binding.gyp', 'CMakeLists.txt'])
  )
    return;

  console.log(`Building the addons for Node ${process.versions.node} with ${options.cmake ? 'cmake-js' : 'node-gyp'}`);
  Object.assign(process.env, buildEnvironment());
  const buildFolder = options.cmake ? `build-cmake-${process.versions.modules}` : 'build';
  if (options.cmake) {
    runTool('cmake-js/bin/cmake-js', 'build', '--out', buildFolder, '--CDWITH_TESTS=ON', '--parallel', '4');
  } else {
    runTool('node-gyp/bin/node-gyp.js', 'configure', 'build', '--with_tests=true', '--jobs', 'max');
  }
  for (const [target, product] of Object.entries(products)) {
    placeAddon(join(buildFolder, 'Release', `${target}.node`), product);
  }
}

async function buildLibrary() {
  if (!isStale(['dist/index.js', 'dist/viewer/page/main.js'], [...filesIn('lib'), 'tsconfig.json'])) return;
  rmSync('dist', { recursive: true, force: true });
  runTool('typescript/bin/tsc');
  await buildPage();
}

/** The script and the style sheet that `loopscope view` puts into each page. */
async function buildPage() {
  const { build } = await import('esbuild');
  // The page shares modules with the library, but none of their functions that need Node.
  const setup = (bundler) => bundler.onResolve({ filter: /^node:/ }, () => ({ external: true, sideEffects: false }));
  await build({
    entryPoints: ['lib/viewer/page/main.ts', 'lib/viewer/page/page.css'],
    outdir: 'dist/viewer/page',
    bundle: true,
    minify: true,
    target: 'es2022',
    plugins: [{ name: 'without-node', setup }],
  });
}

if (!existsSync('node_modules/typescript')) execSync('npm ci --ignore-scripts --include=dev', { stdio: 'inherit' });
await buildLibrary();
if (!options.library) await buildAddons();
