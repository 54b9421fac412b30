import { A2AConfigError } from '../../machines/protocol/errors.js';
import type { Agent } from '../../runtime/agent.js';
import { isProfile, type Profile } from '../../runtime/agents/profile/profile.js';
import { Secrets } from '../../runtime/services/secrets.js';

/** What `serve`, `createApp` and `rebind` take. */
export type Servable = Agent | Profile;

/**
 * Enough of an agent to bind a state directory to, and to abandon its pauses. That of a profile does
 * no work, so it needs no model's key and starts no MCP server or coding agent.
 */
export async function standInFor(servable: Servable, secrets = new Secrets()): Promise<Agent> {
  if (!isProfile(servable)) return servable;
  const { profileStandIn } = await import('./stand-in.js');
  return profileStandIn(servable, secrets);
}

/** Resolves what is to be served, and tells `secrets` of any that it reads on the way. */
export async function agentOf(
  servable: Servable,
  secrets: Secrets,
  { durable }: { durable?: boolean } = {},
): Promise<Agent> {
  const agent = isProfile(servable)
    ? await (await import('./resolve-profile.js')).resolveProfile(servable, secrets)
    : servable;
  if (durable && agent?.adapter?.name === 'acp' && agent.adapter.history) {
    throw new A2AConfigError(
      "history: true cannot be kept in a state directory for an acp profile, because a coding agent's " +
        'own messages never reach Troupe; remove history, and its session is taken up where it can be',
    );
  }
  return agent;
}
