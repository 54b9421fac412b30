import type { AgentCard } from '@a2a-js/sdk';
import type { AgentExecutor } from '@a2a-js/sdk/server';
import { A2AConfigError, propertyOf } from '../../../machines/protocol/errors.js';
import type { Agent } from '../../agent.js';

/** The SDK's card. Only its description is needed. */
export type ExecutorCard = Pick<AgentCard, 'description'> & Partial<AgentCard>;

/** Older cards say `text`, which no part's media type would ever match. */
function mediaTypes(modes: string[] = []): string[] | undefined {
  return modes.length > 0 && modes.every((mode) => mode.includes('/')) ? modes : undefined;
}

/**
 * Serves an `AgentExecutor` that was written for `@a2a-js/sdk`, in place of that package's request
 * handler and task store. The card's interfaces, capabilities and security become the server's.
 *
 * @example
 * export default fromExecutor(new BookingExecutor(), bookingCard);
 */
export function fromExecutor(executor: AgentExecutor, card: ExecutorCard): Agent {
  if (typeof propertyOf(executor, 'execute') !== 'function') {
    throw new A2AConfigError('fromExecutor needs an object with an execute method, not its class');
  }
  if (typeof propertyOf(card, 'description') !== 'string') {
    throw new A2AConfigError("fromExecutor needs the agent's card, with a description");
  }
  const extensions = card.capabilities?.extensions ?? [];
  return {
    description: card.description,
    // The SDK's objects hold an empty string or list where a field is not set.
    name: card.name || undefined,
    version: card.version || undefined,
    documentationUrl: card.documentationUrl || undefined,
    iconUrl: card.iconUrl || undefined,
    skills: card.skills?.length
      ? card.skills.map((skill) => ({
          ...skill,
          tags: skill.tags?.length ? skill.tags : undefined,
        }))
      : undefined,
    provider: card.provider,
    inputModes: mediaTypes(card.defaultInputModes),
    outputModes: mediaTypes(card.defaultOutputModes),
    extensions,
    adapter: { name: 'executor' },
    async run(turn) {
      const { takeTurn } = await import('./turn.js');
      return takeTurn(turn, executor, extensions);
    },
  };
}
