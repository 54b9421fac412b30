import { messageOf, propertyOf } from '../../machines/protocol/errors.js';
import type { Agent } from '../../runtime/agent.js';
import * as acp from '../../runtime/agents/acp/subagent-calls.js';
import type { Profile } from '../../runtime/agents/profile/profile.js';
import * as model from '../../runtime/agents/profile/transcript.js';
import type { PausedChild } from '../../runtime/agents/subagents/delegation.js';
import { localSubagent, memoIn } from '../../runtime/agents/subagents/local.js';
import type { Pause } from '../../runtime/agents/subagents/subagent.js';
import type { Secrets } from '../../runtime/services/secrets.js';
import { looksLikeAgent } from '../../runtime/turn/agent-values.js';
import { checked, type Child, childrenOf, outlineOf, remoteOf } from './resolve-profile.js';

/** By the memo's shape: the agent has changed, so another kind of agent may have written it. */
function pausedChildrenIn(memo: unknown): PausedChild[] {
  const has = (list: string): boolean => Array.isArray(propertyOf(memo, list));
  if (!has('questions')) return [];
  if (has('calls')) return model.pausedChildrenOf(memo as model.Transcript);
  return has('waiting') ? acp.pausedChildrenOf(memo as acp.Unfinished) : [];
}

/** Cancels the paused children in a profile's memos. It touches a child only when a memo names it. */
class PausedChildren {
  readonly #secrets: Secrets;
  readonly #remotes = new Map<Profile, ReturnType<typeof remoteOf>>();
  readonly #toClose = new Set<Pick<Agent, 'close'>>();

  constructor(secrets: Secrets) {
    this.#secrets = secrets;
  }

  /** Tries every child, however deep, and resolves with the errors of those it could not reach. */
  async abandon(name: string, parent: Profile, memo: unknown): Promise<unknown[]> {
    const children = new Map(childrenOf(await checked(name, parent)));
    const errors = pausedChildrenIn(memo).map(async ({ subagent, pause }) => {
      const child = children.get(subagent);
      if (!child) return [new Error(`${subagent} is no longer a subagent of profile ${name}`)];
      return this.#abandonChild(subagent, child, pause).catch((error: unknown) => [error]);
    });
    return (await Promise.all(errors)).flat();
  }

  async close(): Promise<void> {
    await Promise.all(Array.from(this.#toClose, async (part) => part.close?.()));
  }

  async #abandonChild(name: string, child: Child, pause: Pause): Promise<unknown[]> {
    if (looksLikeAgent(child)) {
      this.#toClose.add(child);
      await localSubagent(name, child).abandon(pause);
      return [];
    }
    if (!('a2a' in child)) return this.abandon(name, child, memoIn(pause));
    const connecting = this.#remotes.get(child) ?? remoteOf(name, child, this.#secrets);
    this.#remotes.set(child, connecting);
    const remote = await connecting;
    this.#toClose.add(remote);
    await remote.abandon(pause);
    return [];
  }
}

export async function profileStandIn(profile: Profile, secrets: Secrets): Promise<Agent> {
  const children = new PausedChildren(secrets);
  return {
    ...(await outlineOf(profile)),
    run() {},
    async abandon(memo) {
      const errors = await children.abandon(profile.name ?? 'agent', profile, memo);
      if (errors.length === 0) return;
      const reasons = [...new Set(errors.map(messageOf))].join('; ');
      throw new AggregateError(errors, `not every paused subagent was canceled: ${reasons}`);
    },
    close: () => children.close(),
  };
}
