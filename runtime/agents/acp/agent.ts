import type { Agent } from '../../agent.js';
import { abandon, type Unfinished } from './delegation.js';
import { type AcpOptions, settingsOf } from './options.js';

export type { AcpOptions } from './options.js';

/**
 * Serves a coding agent that speaks the Agent Client Protocol. Each turn has a process of its own,
 * and is over only once that process and all that it started are gone.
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
  const settings = settingsOf(options);
  const { subagents } = settings;
  return {
    description: options.description,
    adapter: { name: 'acp' },
    async run(turn) {
      const { takeTurn } = await import('./turn.js');
      return takeTurn(turn, settings);
    },
    abandon: (memo) => abandon(subagents, memo as unknown as Unfinished),
    close: () => Promise.all(subagents.map((subagent) => subagent.close())),
  };
}
