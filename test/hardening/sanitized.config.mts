// Runs tests with a sanitizer's runtime preloaded into the processes that they start, and not into vitest.
import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    pool: 'threads',
    fileParallelism: false,
    testTimeout: 300_000,
    // A sanitizer's report outlives a retry, and fails the run.
    retry: process.env.CI ? 2 : 0,
    env: { LD_PRELOAD: process.env.SANITIZER_RUNTIME ?? '' },
  },
});
