import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from './support/run';

/** Each part may use only the parts on the lines above its own. */
const LAYERS = {
  lib: [
    ['errors', 'events'],
    ['units'],
    ['format'],
    ['analysis'],
    ['report'],
    ['capture', 'gates', 'open-trace'],
    ['export'],
    ['attach', 'explain', 'install', 'metrics', 'register', 'index'],
    ['viewer'],
    ['cli'],
  ],
  native: [['note'], ['probes'], ['platform', 'v8'], ['record'], ['pool'], ['loop'], ['session'], ['addon']],
};

function importsOf(tree: string) {
  const root = join(ROOT, tree);
  const partOf = (path: string) => relative(root, path).split(sep)[0].replace(/\..*/, '');
  return readdirSync(root, { recursive: true, encoding: 'utf8' })
    .filter((file) => /\.(ts|cc|h)$/.test(file))
    .flatMap((file) =>
      [...readFileSync(join(root, file), 'utf8').matchAll(/(?:from |import\()'(\.[^']*)'|#include "(.*)"/g)].map(
        ([, module, header]) => ({
          file,
          from: partOf(join(root, file)),
          to: partOf(header ? join(root, header) : join(root, dirname(file), module)),
        }),
      ),
    );
}

test.each(['lib', 'native'])('imports in %s run one way', (tree) => {
  const layerOf = (part: string) => LAYERS[tree].findIndex((layer) => layer.includes(part));
  const imports = importsOf(tree);
  expect(imports.length).toBeGreaterThan(50);
  expect(imports.filter(({ from, to }) => from !== to && !(layerOf(to) >= 0 && layerOf(to) < layerOf(from)))).toEqual(
    [],
  );
});
