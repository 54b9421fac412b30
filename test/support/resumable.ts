import { expect } from 'vitest';
import type { ServeOptions, Turn } from '../../index.js';
import { copyDirectory } from '../fixtures/every-kind.js';
import { newStateDir } from './files.js';
import { statusText } from './rpc.js';
import { startServer } from './server.js';

export const resumable = (run: (turn: Turn) => unknown, more = {}) => ({
  description: 'Works in steps',
  resumable: true,
  run,
  ...more,
});

export const never = () => new Promise<never>(() => {});

/** A step's function that holds on until its signal is aborted. */
export const untilAborted = ({ signal }) =>
  new Promise<never>((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));

/** A resumable agent on a state directory, with the ways in which its server can end. */
export async function serveSteps(run: (turn: Turn) => unknown, options: ServeOptions = {}) {
  const stateDir = options.stateDir ?? newStateDir();
  const server = await startServer(resumable(run), { ...options, stateDir });
  return {
    ...server,
    stateDir,
    /** Serves what is on disk at this moment, which is all that a crash leaves. */
    async crash(next = run, changed: ServeOptions = {}) {
      const copy = copyDirectory(stateDir, newStateDir());
      await server.close({ graceMs: 0 });
      return serveSteps(next, { ...options, ...changed, stateDir: copy });
    },
    async redeploy(next = run, changed: ServeOptions = {}) {
      await server.close();
      return serveSteps(next, { ...options, ...changed, stateDir });
    },
    async waits(id: string, words = 'Waiting') {
      await expect.poll(async () => statusText(await server.get(id))).toContain(words);
      return server.get(id);
    },
  };
}
