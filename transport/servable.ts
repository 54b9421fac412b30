import type { Agent } from '../runtime/agent.js';
import type { Secrets } from '../runtime/secrets.js';

/** What `serve`, `createApp` and `rebind` take. */
export type Servable = Agent;

/** Resolves what is to be served, and tells `secrets` of any that it reads on the way. */
export async function agentOf(
  servable: Servable,
  _secrets: Secrets,
  _server: { durable: boolean },
): Promise<Agent> {
  return servable;
}
