import { SendMessageRequest, Task } from '@a2a-js/sdk';
import { defaultServerCallContextBuilder, RequestContext } from '@a2a-js/sdk/server';
import type { AgentExtension } from '../../../machines/protocol/agent-card.js';
import type { Turn } from '../../agent.js';

/** Each is read whole, so a message may not name all that its caller has stored. */
const MAX_REFERENCES = 32;

/** As in the SDK, an id that names no task of this caller is passed over. */
async function tasksOf(turn: Turn, ids: string[]): Promise<Task[]> {
  const found = await Promise.allSettled(
    [...new Set(ids)].slice(0, MAX_REFERENCES).map((id) => turn.task(id)),
  );
  return found.flatMap((one) => (one.status === 'fulfilled' ? Task.fromJSON(one.value) : []));
}

/** The turn, as the SDK's request handler would present it. */
export async function requestContextOf(
  turn: Turn,
  declared: AgentExtension[],
): Promise<RequestContext> {
  const { taskId, contextId, principal, memo } = turn;
  const { metadata, configuration, extensions } = turn.request;
  const message = { ...turn.message, taskId, contextId };
  const callContext = defaultServerCallContextBuilder({
    extensions: extensions.filter((uri) => declared.some((extension) => extension.uri === uri)),
    user: { isAuthenticated: principal !== 'anonymous', userName: principal },
    headers: {},
    requestedVersion: '1.0',
  });
  callContext.state.set('troupe', { addUsage: turn.addUsage, checkBudget: turn.checkBudget });
  // The task is `working` by now, but an executor tells a follow-up by the status that it paused in.
  const task =
    memo === undefined ? undefined : Task.fromJSON({ ...(await turn.task()), status: memo });
  const request = SendMessageRequest.fromJSON({ message, metadata, configuration });
  const referenceTasks =
    message.referenceTaskIds && (await tasksOf(turn, message.referenceTaskIds));
  return new RequestContext(request, taskId, contextId, callContext, task, referenceTasks);
}
