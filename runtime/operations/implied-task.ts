import { PAUSED_STATES, type SendMessageRequest } from '../../machines/protocol/a2a.js';
import { claimedLineage } from '../extensions/outfitter.js';
import type { Services } from '../services/services.js';

/**
 * Some clients, such as Google's ADK, answer a question with its context's id alone. To the
 * specification that starts a new task. With `--lenient` it answers the paused one, if there is
 * just one, and the message does not say that it is a new attempt.
 */
export async function withImpliedTask(
  { store, limits }: Services,
  principal: string,
  request: SendMessageRequest,
): Promise<SendMessageRequest> {
  const { taskId, contextId } = request.message;
  if (!limits.lenient || taskId !== undefined || contextId === undefined) return request;
  const { retryOf, supersedes } = claimedLineage(request, principal) ?? {};
  if (retryOf ?? supersedes) return request;
  const [paused, another] = await store.tasks.list({
    scope: { principal, contextId },
    states: PAUSED_STATES,
    order: 'newest',
    limit: 2,
  });
  if (!paused || another || paused.approver !== undefined) return request;
  return { ...request, message: { ...request.message, taskId: paused.taskId } };
}
