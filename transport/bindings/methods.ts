import type { AgentCard } from '../../machines/protocol/agent-card.js';
import type { Caller } from '../../runtime/operations/caller.js';
import type { Operations } from '../../runtime/operations/operations.js';
import {
  parseAnswerApproval,
  parseGetTask,
  parseListApprovals,
  parseListTasks,
  parseSendMessage,
  parseTaskId,
} from '../../runtime/operations/requests.js';
import type { TaskStream } from '../../runtime/operations/streaming.js';
import type { PushConfigs } from '../../runtime/push/configs.js';
import {
  parseCreatePushConfig,
  parseListPushConfigs,
  parsePushConfigId,
} from '../../runtime/push/requests.js';

export interface Invocation {
  operations: Operations;
  caller: Caller;
  /** The request in A2A 1.0 JSON, not yet checked. */
  params: unknown;
  lastEventId?: string;
  extendedCard: () => Promise<AgentCard>;
}

export type Method =
  | { answer(invocation: Invocation): Promise<object> }
  | { stream(invocation: Invocation): Promise<TaskStream> };

function pushMethod(
  act: (configs: PushConfigs, caller: Caller, params: unknown) => Promise<object>,
): Method {
  return {
    async answer({ operations: { pushConfigs }, caller, params }) {
      pushConfigs.checkEnabled();
      return act(pushConfigs, caller, params);
    },
  };
}

/** The methods of A2A 1.0 by name. A binding only finds the method and its params. */
export const METHODS = {
  // Beyond A2A, and so not in gRPC.
  ListApprovals: {
    answer: ({ operations, caller, params }) =>
      operations.approvals.list(caller, parseListApprovals(params)),
  },
  AnswerApproval: {
    answer: ({ operations, caller, params }) =>
      operations.approvals.answer(caller, parseAnswerApproval(params)),
  },
  EraseData: {
    answer: ({ operations, caller, params }) => operations.ownData.erase(caller, params),
  },
  ListUsage: {
    answer: ({ operations, caller, params }) => operations.ownData.usage(caller, params),
  },

  SendMessage: {
    answer: ({ operations, caller, params }) =>
      operations.sendMessage(caller, parseSendMessage(params)),
  },
  SendStreamingMessage: {
    stream: ({ operations, caller, params }) =>
      operations.sendStreamingMessage(caller, parseSendMessage(params)),
  },
  GetTask: {
    answer: ({ operations, caller, params }) => operations.getTask(caller, parseGetTask(params)),
  },
  ListTasks: {
    answer: ({ operations, caller, params }) =>
      operations.listTasks(caller, parseListTasks(params)),
  },
  CancelTask: {
    answer: ({ operations, caller, params }) => operations.cancelTask(caller, parseTaskId(params)),
  },
  SubscribeToTask: {
    stream: ({ operations, caller, params, lastEventId }) =>
      operations.subscribeToTask(caller, parseTaskId(params), lastEventId),
  },
  CreateTaskPushNotificationConfig: pushMethod((configs, caller, params) =>
    configs.create(caller, parseCreatePushConfig(params)),
  ),
  GetTaskPushNotificationConfig: pushMethod((configs, caller, params) =>
    configs.get(caller, parsePushConfigId(params)),
  ),
  ListTaskPushNotificationConfigs: pushMethod((configs, caller, params) =>
    configs.list(caller, parseListPushConfigs(params)),
  ),
  DeleteTaskPushNotificationConfig: pushMethod((configs, caller, params) =>
    configs.delete(caller, parsePushConfigId(params)),
  ),
  GetExtendedAgentCard: { answer: ({ extendedCard }) => extendedCard() },
} satisfies Record<string, Method>;
