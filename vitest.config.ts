import { defineConfig } from 'vitest/config';

export default defineConfig(({ mode }) => ({
  test: {
    // The browser's tests run apart, so that `npm test` needs no browser.
    include: [mode === 'browser-tests' ? 'test/browser/*.test.ts' : 'test/**/*.test.ts'],
    exclude: mode === 'browser-tests' ? [] : ['test/browser/**'],
    maxWorkers: '100%',
    // Limits against a hang, far above what any test needs. No test measures speed.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 10 } },
  },
}));
