import { ProtocolError } from '../../machines/protocol/protocol-error.js';

const isNotFound = (error: unknown): boolean =>
  error instanceof ProtocolError && error.reason === 'TASK_NOT_FOUND';

/**
 * Asks each agent in turn about a task or a callback, whose id does not say whose it is. It is "not
 * found" only if all say so, and one that cannot answer keeps none of the others from doing so.
 */
export async function whoeverHasIt<Agent, T>(
  agents: Agent[],
  ask: (agent: Agent) => Promise<T>,
): Promise<T> {
  const errors: unknown[] = [];
  for (const agent of agents) {
    try {
      return await ask(agent);
    } catch (error) {
      errors.push(error);
    }
  }
  throw errors.find((error) => !isNotFound(error)) ?? errors[0];
}
