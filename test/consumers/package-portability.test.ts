// Compiles the sources for the platforms that cannot be run here. It needs Node's official headers, which have all of libuv's.
import { join } from 'node:path';
import { test } from 'vitest';
import { succeed, TOOLS } from '../support/release';
import { project, ROOT } from '../support/run';

const FLAGS = [
  ...[
    '-std=c++20',
    '-fno-exceptions',
    '-fno-rtti',
    '-g0',
    '-Wall',
    '-Werror',
    '-Wno-unused-private-field',
    '-Wno-deprecated-declarations',
  ],
  ...['-DNAPI_VERSION=9', '-DNAPI_DISABLE_CPP_EXCEPTIONS', '-DBUILDING_NODE_EXTENSION'],
  ...['-Inative', '-isystem', 'node_modules/node-addon-api', '-isystem', join(process.execPath, '../../include/node')],
];

test.concurrent.each(['x86_64-linux-musl', 'aarch64-macos', 'x86_64-windows-gnu'])(
  'the sources compile for %s',
  { timeout: 900_000 },
  async (target) => {
    const object = join(project(), 'source.o');
    for (const part of ['core', 'v8']) {
      const sources = await succeed(ROOT, [process.execPath, 'scripts/sources.mjs', part]);
      for (const source of sources.trim().split(' '))
        await succeed(ROOT, [
          join(TOOLS, 'zig/bin/zig'),
          'c++',
          '-target',
          target,
          ...FLAGS,
          '-c',
          source,
          '-o',
          object,
        ]);
    }
  },
);
