import { onTestFinished } from 'vitest';
import { connect, type ServeOptions } from '../../index.js';
import { rpcClient } from './rpc.js';
import { startServer } from './server.js';

/** Each one's secret is their name. */
export const TEAM = {
  alice: ['approver'],
  amir: ['approver'],
  bob: ['writer'],
  carol: [],
  dana: ['writer', 'approver'],
  fred: ['finance'],
};

export type Member = keyof typeof TEAM;

export const teamAuth = (roles: Record<string, string[]> = TEAM) => ({
  scheme: 'bearer' as const,
  callers: Object.entries(roles).map(([principal, roles]) => ({
    principal,
    roles,
    secret: `${principal}-secret`,
  })),
});

/** Each member as a client of the server at `url`, with raw JSON-RPC under `rpc`. */
export function teamAt(url: string) {
  const members = Object.keys(TEAM).map((name) => {
    const remote = connect({
      endpoint: url,
      auth: { scheme: 'bearer', provider: () => `${name}-secret` },
    });
    onTestFinished(() => remote.close());
    return [name, { ...remote, rpc: rpcClient(url, { authorization: `Bearer ${name}-secret` }) }];
  });
  type Client = ReturnType<typeof connect> & { rpc: ReturnType<typeof rpcClient> };
  return Object.fromEntries(members) as Record<Member, Client>;
}

export async function serveTeam(agent: Parameters<typeof startServer>[0], options?: ServeOptions) {
  const server = await startServer(agent, { auth: teamAuth(), ...options });
  return { server, ...teamAt(server.url) };
}
