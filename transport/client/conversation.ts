import { isPaused } from '../../machines/protocol/a2a.js';
import { TroupeError } from '../../machines/protocol/errors.js';
import { A2ATaskPausedError, A2ATransportError } from './errors.js';
import type { Conversation, ConversationIds, Remote } from './remote.js';

/** Whether the next message should start a new task, rather than go to this error's. */
function isTaskOver(error: TroupeError): boolean {
  if (error instanceof A2ATaskPausedError) return error.role !== undefined;
  if (error.state) return !isPaused(error.state);
  return (
    error instanceof A2ATransportError && /^(TASK_NOT_FOUND|UNSUPPORTED_OP)/.test(error.reason)
  );
}

export function conversationWith(remote: Remote, ids: ConversationIds = {}): Conversation {
  const conversation: Conversation & ConversationIds = {
    contextId: ids.contextId,
    taskId: ids.taskId,
    async send(content, options) {
      const { contextId, taskId } = conversation;
      try {
        const result = await remote.invoke(content, { ...options, contextId, taskId });
        Object.assign(conversation, {
          contextId: result.contextId ?? contextId,
          taskId: undefined,
        });
        return result;
      } catch (error) {
        if (error instanceof TroupeError) {
          const waiting = error.state ? error.taskId : taskId;
          Object.assign(conversation, {
            contextId: error.contextId || contextId,
            taskId: isTaskOver(error) ? undefined : waiting,
          });
        }
        throw error;
      }
    },
  };
  return conversation;
}
