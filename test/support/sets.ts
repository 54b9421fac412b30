import { onTestFinished } from 'vitest';
import { serve, type ServeOptions } from '../../index.js';
import { rpcClient, SECRET } from './rpc.js';
import { recordingLogger } from './server.js';

/** Answers with its word and how many turns its session has had. */
export const counting = (word: string, more = {}) => ({
  description: `Says ${word}`,
  run: (turn) => `${word} ${(turn.state.turns = (turn.state.turns ?? 0) + 1)}`,
  ...more,
});

/** Several agents on a free port. `at(name)` is a client for one of them. */
export async function startSet(agents: Parameters<typeof serve>[0], options: ServeOptions = {}) {
  const logger = recordingLogger();
  const auth = { scheme: 'bearer' as const, secret: SECRET };
  const server = await serve(agents, { port: 0, auth, logger, ...options });
  onTestFinished(() => server.close({ graceMs: 0 }));
  const { headers } = rpcClient(server.url);
  return {
    ...server,
    headers,
    logged: logger.lines,
    at: (name: string) => rpcClient(`${server.url}/${name}`),
    read: async (path: string): Promise<any> =>
      (await fetch(server.url + path, { headers })).json(),
  };
}
