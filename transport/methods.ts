import { ProtocolError } from '../machines/protocol-error.js';
import type { Caller, Operations } from '../runtime/operations.js';
import {
  parseGetTask,
  parseListTasks,
  parseSendMessage,
  parseTaskId,
} from '../runtime/requests.js';
import type { TaskStream } from '../runtime/streaming.js';
import { PUSH_METHODS } from './push-methods.js';

export interface Invocation {
  operations: Operations;
  caller: Caller;
  /** The request in A2A 1.0 JSON, not yet checked. */
  params: unknown;
  lastEventId?: string;
}

export type Method =
  | { answer(invocation: Invocation): Promise<object> }
  | { stream(invocation: Invocation): Promise<TaskStream> };

const refuse = (...refusal: ConstructorParameters<typeof ProtocolError>): Method => ({
  answer: () => Promise.reject(new ProtocolError(...refusal)),
});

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
  GetExtendedAgentCard: refuse('UNSUPPORTED_OPERATION', 'this agent has no extended card'),
} satisfies Record<string, Method>;
