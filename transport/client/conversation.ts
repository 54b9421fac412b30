import { isPaused } from '../../machines/protocol/a2a.js';
import { TroupeError } from '../../machines/protocol/errors.js';
import { A2ATaskPausedError, A2ATransportError } from './errors.js';
import type { Conversation, ConversationIds, Remote } from './remote.js';

type Waiting = Pick<ConversationIds, 'taskId' | 'questionId'>;

const NO_TASK: Waiting = { taskId: undefined, questionId: undefined };

/** After the last, the task has gone on without this conversation, which has not seen what it asks. */
const TASK_IS_OVER = /^(TASK_NOT_FOUND|UNSUPPORTED_OP|QUESTION_CHANGED)/;

/** What the next message answers, if it does not start a new task. */
function waitingAfter(error: TroupeError, before: Waiting): Waiting {
  const { taskId, state } = error;
  if (error instanceof A2ATaskPausedError) {
    return error.role === undefined ? { taskId, questionId: error.questionId } : NO_TASK;
  }
  if (error instanceof A2ATransportError && TASK_IS_OVER.test(error.reason)) return NO_TASK;
  if (!state) return before;
  return isPaused(state) ? { ...before, taskId } : NO_TASK;
}

export function conversationWith(remote: Remote, ids: ConversationIds = {}): Conversation {
  const conversation: Conversation & ConversationIds = {
    contextId: ids.contextId,
    taskId: ids.taskId,
    questionId: ids.questionId,
    async send(content, options) {
      const { contextId, taskId, questionId } = conversation;
      const waiting = { taskId, questionId };
      try {
        const result = await remote.invoke(content, { ...options, contextId, ...waiting });
        Object.assign(conversation, NO_TASK, { contextId: result.contextId ?? contextId });
        return result;
      } catch (error) {
        if (error instanceof TroupeError) {
          const next = waitingAfter(error, waiting);
          Object.assign(conversation, next, { contextId: error.contextId || contextId });
        }
        throw error;
      }
    },
  };
  return conversation;
}
