import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

/** The browser's tests run apart, so that `npm test` needs no browser. */
const BROWSER = ['test/browser/*.test.ts'];

/** So do those that need a database. */
const POSTGRES = ['test/postgres/*.test.ts'];

/** What `npm test` leaves to `npm run test:slow`, so as to take about two minutes on two cores. */
const SLOW = [
  // Suites that run at volume.
  'test/{bench,faults,model}/*.test.ts',
  'test/client/cut-connections.test.ts',
  'test/runtime/scheduling.test.ts',
  'test/transport/{in-flight,streaming}.test.ts',
  // Suites in which nearly every test starts programs, or restarts a server.
  'test/cli/{calls,own-data,resend,save,serve,state-*}.test.ts',
  'test/console/{listener,steps,views}.test.ts',
  'test/profiles/{examples,file,mcp*,resumable*}.test.ts',
  'test/adapters/{acp*,langgraph*}.test.ts',
  'test/runtime/keep-queued.test.ts',
  'test/steps/deploys.test.ts',
  'test/storage/{formats,migration}.test.ts',
  'test/e2e/*.test.ts',
  // Suites that wait out real timeouts.
  'test/client/{bent-answers,resend}.test.ts',
  'test/profiles/{providers,remote-subagents}.test.ts',
  'test/push/delivery.test.ts',
  'test/teams/approver.test.ts',
  'test/transport/{jwt,starting}.test.ts',
];

const project = (name: string, include: string[], more = {}) => ({
  extends: true as const,
  test: { name, include, ...more },
});

const PROJECTS = {
  'browser-tests': [project('browser', BROWSER)],
  'postgres-tests': [project('postgres', POSTGRES, { globalSetup: 'test/support/postgres.ts' })],
  test: [
    project('quick', ['test/**/*.test.ts'], { exclude: [...BROWSER, ...POSTGRES, ...SLOW] }),
    project('slow', SLOW),
  ],
};

export default defineConfig(({ mode }) => ({
  test: {
    projects: PROJECTS[mode as keyof typeof PROJECTS],
    // One more than there are cores, as some tests wait out a real timeout.
    maxWorkers: availableParallelism() + 1,
    // Limits against a hang, far above what any test needs. No test measures speed.
    testTimeout: 180_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 10 } },
  },
}));
