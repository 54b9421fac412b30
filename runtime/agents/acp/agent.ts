import type { Agent } from '../../agent.js';
import { Secrets } from '../../services/secrets.js';
import type { Subagent } from '../subagents/subagent.js';
import { type AcpOptions, settingsOf } from './options.js';

export type { AcpOptions } from './options.js';

/**
 * Serves a coding agent that speaks the Agent Client Protocol. Each turn has a process of its own,
 * and is over only once that process and all that it started are gone. To give it
 * subagents, write it as a profile: `defineProfile({ description, acp, subagents })`.
 *
 * @example
 * export const coder = acpAgent({
 *   description: 'Fixes bugs in the shop',
 *   command: 'some-agent',
 *   args: ['--acp'],
 *   cwd: './shop',
 *   env: ['MODEL_KEY'],
 *   permissions: ['read', 'search', 'edit'],
 * });
 */
export function acpAgent(options: AcpOptions): Agent {
  return codingAgent(options, [], new Secrets());
}

export function codingAgent(options: AcpOptions, subagents: Subagent[], secrets: Secrets): Agent {
  const settings = settingsOf(options, subagents, secrets);
  return {
    description: options.description,
    adapter: { name: 'acp' },
    async run(turn) {
      const { takeTurn } = await import('./turn.js');
      return takeTurn(turn, settings);
    },
    async abandon(memo) {
      const { abandon } = await import('./subagent-calls.js');
      return abandon(memo, settings);
    },
  };
}
