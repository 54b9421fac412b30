/** Protobuf bytes to and from A2A 1.0 JSON, by the SDK's service definition. */
import * as sdk from '@a2a-js/sdk';
import { A2AService } from '@a2a-js/sdk/server/grpc';
import { propertyOf } from '../../../machines/protocol/errors.js';
import { ProtocolError } from '../../../machines/protocol/protocol-error.js';
import { isObject } from '../../../runtime/json.js';
import type { METHODS } from '../methods.js';
import { countValues } from './values.js';

export interface Codec {
  path: string;
  countValues(bytes: Buffer, max: number): number;
  decode(bytes: Buffer): unknown;
  encode(result: object): Buffer;
}

interface Definition<In, Out> {
  path: string;
  requestDeserialize(bytes: Buffer): In;
  responseSerialize(response: Out): Buffer;
}

/** The fields that lead from a response to its parts. */
const TO_PARTS = [
  'payload',
  'value',
  'tasks',
  'status',
  'message',
  'history',
  'artifacts',
  'artifact',
];

/** The SDK reads `data: null` as a part with no content. Every part of ours has some. */
function restoreNulls(node: unknown): void {
  if (Array.isArray(node)) node.forEach(restoreNulls);
  if (!isObject(node)) return;
  for (const part of Array.isArray(node.parts) ? (node.parts as sdk.Part[]) : []) {
    part.content ??= { $case: 'data', value: null };
  }
  for (const field of TO_PARTS) restoreNulls(propertyOf(node, field));
}

function codec<In, Out>(
  definition: Definition<In, Out>,
  request: { toJSON(message: In): unknown },
  response: { fromJSON(json: unknown): Out },
): Codec {
  const { path } = definition;
  const parsing = <T>(parse: () => T): T => {
    try {
      return parse();
    } catch (error) {
      if (error instanceof ProtocolError) throw error;
      throw new ProtocolError('PARSE_ERROR', `the bytes are no request for ${path}`);
    }
  };
  return {
    path,
    countValues: (bytes, max) => parsing(() => countValues(path, bytes, max)),
    decode: (bytes) => parsing(() => request.toJSON(definition.requestDeserialize(bytes))),
    encode(result) {
      const message = response.fromJSON(result);
      restoreNulls(message);
      return definition.responseSerialize(message);
    },
  };
}

const Config = sdk.TaskPushNotificationConfig;

/** gRPC serves only the service that A2A defines. */
type BeyondA2A = 'EraseData' | 'ListUsage' | 'ListApprovals' | 'AnswerApproval';

export const CODECS: Record<Exclude<keyof typeof METHODS, BeyondA2A>, Codec> = {
  SendMessage: codec(A2AService.sendMessage, sdk.SendMessageRequest, sdk.SendMessageResponse),
  SendStreamingMessage: codec(
    A2AService.sendStreamingMessage,
    sdk.SendMessageRequest,
    sdk.StreamResponse,
  ),
  GetTask: codec(A2AService.getTask, sdk.GetTaskRequest, sdk.Task),
  ListTasks: codec(A2AService.listTasks, sdk.ListTasksRequest, sdk.ListTasksResponse),
  CancelTask: codec(A2AService.cancelTask, sdk.CancelTaskRequest, sdk.Task),
  SubscribeToTask: codec(
    A2AService.subscribeToTask,
    sdk.SubscribeToTaskRequest,
    sdk.StreamResponse,
  ),
  CreateTaskPushNotificationConfig: codec(
    A2AService.createTaskPushNotificationConfig,
    Config,
    Config,
  ),
  GetTaskPushNotificationConfig: codec(
    A2AService.getTaskPushNotificationConfig,
    sdk.GetTaskPushNotificationConfigRequest,
    Config,
  ),
  ListTaskPushNotificationConfigs: codec(
    A2AService.listTaskPushNotificationConfigs,
    sdk.ListTaskPushNotificationConfigsRequest,
    sdk.ListTaskPushNotificationConfigsResponse,
  ),
  DeleteTaskPushNotificationConfig: codec(
    A2AService.deleteTaskPushNotificationConfig,
    sdk.DeleteTaskPushNotificationConfigRequest,
    { fromJSON: () => ({}) },
  ),
  GetExtendedAgentCard: codec(
    A2AService.getExtendedAgentCard,
    sdk.GetExtendedAgentCardRequest,
    sdk.AgentCard,
  ),
};
