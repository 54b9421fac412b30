import { A2AConfigError } from '../../machines/protocol/errors.js';
import { cardFieldsOf, looksLikeAgent } from '../../runtime/turn/agent-values.js';
import type { Agent } from '../../runtime/agent.js';
import { codingAgent } from '../../runtime/agents/acp/agent.js';
import { blaming } from '../../runtime/agents/profile/blame.js';
import { modelFor, nameOf } from '../../runtime/agents/profile/model-name.js';
import type {
  CodingProfile,
  ModelProfile,
  Profile,
  RemoteProfile,
} from '../../runtime/agents/profile/profile.js';
import { localSubagent } from '../../runtime/agents/subagents/local.js';
import type { Subagent } from '../../runtime/agents/subagents/subagent.js';
import type { Secrets } from '../../runtime/services/secrets.js';
import { checkProfile } from '../../runtime/agents/profile/schema/schema.js';

export type Child = Profile | Agent;
type LocalProfile = ModelProfile | CodingProfile;

/** What a profile says of itself, and what a state directory is bound to. */
export type Outline = Pick<
  Agent,
  'description' | 'name' | 'version' | 'skills' | 'adapter' | 'resumable' | 'requireRole'
>;

export function childrenOf({ subagents = [] }: LocalProfile): [string, Child][] {
  if (!Array.isArray(subagents)) return Object.entries(subagents);
  return subagents.map((child, index) => [child.name ?? `subagent_${index + 1}`, child]);
}

const isLocalProfile = (child: Child): child is Profile =>
  !looksLikeAgent(child) && !('a2a' in child);

export async function checked(name: string, given: Profile): Promise<LocalProfile> {
  const profile = await blaming(`profile ${name}`, () => checkProfile(given));
  if (!('a2a' in profile)) return profile;
  throw new A2AConfigError(
    `profile ${name} is an a2a profile, which cannot be the entry; serve one that has it as a subagent`,
  );
}

/** Checks a profile and the local ones below it. It reads no key and starts no program. */
export async function outlineOf(entry: Profile): Promise<Outline> {
  const models: string[] = [];
  const visited = new Set<Profile>();
  /** From the entry down to the profile in hand. */
  const line = new Map<Profile, string>();

  async function visit(name: string, given: Profile): Promise<void> {
    if (line.has(given)) {
      throw new A2AConfigError(`subagents form a cycle: ${[...line.values(), name].join(' -> ')}`);
    }
    if (visited.has(given)) return;
    visited.add(given);
    const profile = await checked(name, given);
    line.set(given, name);
    for (const [key, child] of childrenOf(profile)) {
      if (isLocalProfile(child)) await visit(key, child);
    }
    line.delete(given);
    if ('acp' in profile) return;
    // A paused task holds the native messages of its children too.
    const model = nameOf(await blaming(`profile ${name}`, () => modelFor(profile)));
    models.unshift(given === entry ? model : `${model} for ${name}`);
  }

  await visit(entry.name ?? 'agent', entry);
  const profile = await checked(entry.name ?? 'agent', entry);
  const { description, name, version, skills, requireRole, history = false } = profile;
  const model = models.join(', ') || 'none';
  const adapter = { name: 'acp' in profile ? 'acp' : 'ai-sdk', model, history };
  const resumable = 'acp' in profile ? undefined : profile.resumable;
  return { description, name, version, skills, adapter, resumable, requireRole };
}

/** Reads the credential of an a2a profile. */
export async function remoteOf(
  name: string,
  profile: Profile,
  secrets: Secrets,
): Promise<Subagent & Pick<Agent, 'close'>> {
  const { remoteSubagent } = await import('../client/remote-subagent.js');
  return blaming(`profile ${name}`, () =>
    remoteSubagent(name, checkProfile(profile) as RemoteProfile, secrets),
  );
}

/** Makes agents of a profile that has no cycle, and of all that it can delegate to. */
class Resolver {
  readonly #secrets: Secrets;
  /** A profile with several parents is still one agent, with one set of MCP servers. */
  readonly #agents = new Map<Child, Agent>();
  readonly #toClose = new Set<Pick<Agent, 'close'>>();

  constructor(secrets: Secrets) {
    this.#secrets = secrets;
  }

  async agent(name: string, given: Profile): Promise<Agent> {
    const known = this.#agents.get(given);
    if (known) return known;
    const profile = await checked(name, given);
    const subagents: Subagent[] = [];
    for (const child of childrenOf(profile)) subagents.push(await this.#subagent(...child));
    const agent = await blaming(`profile ${name}`, () => this.#adapt(profile, subagents));
    this.#agents.set(given, agent);
    this.#toClose.add(agent);
    return agent;
  }

  async close(): Promise<void> {
    await Promise.all(Array.from(this.#toClose, async (part) => part.close?.()));
  }

  async #adapt(profile: LocalProfile, subagents: Subagent[]): Promise<Agent> {
    if ('acp' in profile) {
      const { description, acp, requireRole } = profile;
      return { ...codingAgent({ description, ...acp }, subagents, this.#secrets), requireRole };
    }
    const { modelAgent } = await import('../../runtime/agents/profile/agent.js');
    return modelAgent(profile, subagents, this.#secrets);
  }

  async #subagent(name: string, child: Child): Promise<Subagent> {
    if (looksLikeAgent(child)) {
      await blaming(`subagent ${name}`, () => cardFieldsOf(child));
      this.#toClose.add(child);
      return localSubagent(name, child);
    }
    if (!('a2a' in child)) return localSubagent(name, await this.agent(name, child));
    const remote = await remoteOf(name, child, this.#secrets);
    this.#toClose.add(remote);
    return remote;
  }
}

export async function resolveProfile(profile: Profile, secrets: Secrets): Promise<Agent> {
  const outline = await outlineOf(profile);
  const resolver = new Resolver(secrets);
  const agent = await resolver.agent(profile.name ?? 'agent', profile);
  return { ...agent, ...outline, close: () => resolver.close() };
}
