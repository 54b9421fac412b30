import { A2AConfigError } from '../../machines/errors.js';
import { cardFieldsOf, looksLikeAgent } from '../../runtime/agent-values.js';
import type { Agent } from '../../runtime/agent.js';
import { acpAgent } from '../../runtime/agents/acp/agent.js';
import { blaming } from '../../runtime/agents/profile/blame.js';
import type {
  CodingProfile,
  ModelProfile,
  Profile,
  RemoteProfile,
} from '../../runtime/agents/profile/profile.js';
import { localSubagent } from '../../runtime/agents/subagents/local.js';
import type { Subagent } from '../../runtime/agents/subagents/subagent.js';
import type { Secrets } from '../../runtime/secrets.js';
import { checkProfile } from './schema.js';

type Child = Profile | Agent;

function childrenOf({ subagents = [] }: ModelProfile | CodingProfile): [string, Child][] {
  if (!Array.isArray(subagents)) return Object.entries(subagents);
  return subagents.map((child, index) => [child.name ?? `subagent_${index + 1}`, child]);
}

/** Makes agents of a profile and of all that it can delegate to. */
class Resolver {
  readonly #secrets: Secrets;
  /** A profile with several parents is still one agent, with one set of MCP servers. */
  readonly #agents = new Map<Child, Agent>();
  /** From the entry down to the profile in hand. */
  readonly #line = new Map<Child, string>();

  constructor(secrets: Secrets) {
    this.#secrets = secrets;
  }

  async agent(name: string, given: Profile): Promise<Agent> {
    const known = this.#agents.get(given);
    if (known) return known;
    if (this.#line.has(given)) {
      const cycle = [...this.#line.values(), name].join(' -> ');
      throw new A2AConfigError(`subagents form a cycle: ${cycle}`);
    }
    const profile = await blaming(`profile ${name}`, () => checkProfile(given));
    if ('a2a' in profile) {
      throw new A2AConfigError(
        `profile ${name} is an a2a profile, which cannot be the entry; serve one that has it as a subagent`,
      );
    }
    this.#line.set(given, name);
    const subagents: Subagent[] = [];
    for (const child of childrenOf(profile)) subagents.push(await this.#subagent(...child));
    this.#line.delete(given);

    const adapted = await blaming(`profile ${name}`, () => this.#adapt(profile, subagents));
    const agent = {
      ...adapted,
      name: profile.name,
      version: profile.version,
      skills: profile.skills,
    };
    this.#agents.set(given, agent);
    return agent;
  }

  async #adapt(profile: ModelProfile | CodingProfile, subagents: Subagent[]): Promise<Agent> {
    if (!('acp' in profile)) {
      const { modelAgent } = await import('../../runtime/agents/profile/agent.js');
      return modelAgent(profile, subagents, this.#secrets);
    }
    const { description, acp, history } = profile;
    return { ...acpAgent({ description, ...acp, subagents }), adapter: { name: 'acp', history } };
  }

  async #subagent(name: string, child: Child): Promise<Subagent> {
    if (looksLikeAgent(child)) {
      await blaming(`subagent ${name}`, () => cardFieldsOf(child));
      return localSubagent(name, child);
    }
    if (!('a2a' in child)) return localSubagent(name, await this.agent(name, child));
    const { remoteSubagent } = await import('./remote-subagent.js');
    return blaming(`profile ${name}`, () =>
      remoteSubagent(name, checkProfile(child) as RemoteProfile, this.#secrets),
    );
  }
}

export function resolveProfile(profile: Profile, secrets: Secrets): Promise<Agent> {
  return new Resolver(secrets).agent(profile.name ?? 'agent', profile);
}
