import { defineConfig } from 'vitest/config';

// `npm test` needs only Node and a compiler. What needs a viewer, a browser or a server is in
// test/consumers, which `npm run test:consumers` runs.
// A virtual machine can be paused for a tenth of a second at any moment, and loopscope duly reports that.
const shared = { testTimeout: 120_000, hookTimeout: 120_000, retry: process.env.CI ? 2 : 0 };

export default defineConfig({
  test: {
    // The tests time real loops, so they do not compete for the cores.
    fileParallelism: false,
    projects: [
      { test: { ...shared, name: 'core', include: ['test/**/*.test.ts'], exclude: ['test/consumers/**'] } },
      { test: { ...shared, name: 'consumers', include: ['test/consumers/**/*.test.ts'] } },
    ],
  },
});
