import type { AgentCard } from '../../machines/protocol/agent-card.js';
import type { Caller, Operations } from '../../runtime/operations/operations.js';
import {
  parseGetTask,
  parseListTasks,
  parseSendMessage,
  parseTaskId,
} from '../../runtime/operations/requests.js';
import type { TaskStream } from '../../runtime/operations/streaming.js';
import { PUSH_METHODS } from './push-methods.js';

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

/** The methods of A2A 1.0 by name. A binding only finds the method and its params. */
export const METHODS = {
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
  ...PUSH_METHODS,
  GetExtendedAgentCard: { answer: ({ extendedCard }) => extendedCard() },
} satisfies Record<string, Method>;
