/** A sound request for each method, with as many of its fields as go together. */
import { OUTFITTER_KEY, OUTFITTER_URI } from '../../../machines/protocol/lineage.js';

export const PUSH_CONFIG = {
  id: 'hook',
  url: 'https://receiver.invalid/hook',
  token: 'token',
  authentication: { scheme: 'Bearer', credentials: 'credentials' },
};

const parent = {
  agentInterface: 'https://parent.invalid/a2a',
  protocolBinding: 'JSONRPC',
  protocolVersion: '1.0',
  taskId: 'parent',
};

const about = {
  messageId: 'FRESH',
  contextId: 'context',
  referenceTaskIds: ['other'],
  extensions: [OUTFITTER_URI],
  metadata: { [OUTFITTER_KEY]: { ticketRunId: 'run', parent, evidence: ['urn:evidence:1'] } },
};

const configuration = { acceptedOutputModes: ['text/plain'], historyLength: 1 };

export function samples(id: string): Record<string, object> {
  const parts = [
    { text: 'hello', metadata: { a: 1 } },
    { raw: 'aGk=', filename: 'hi.txt', mediaType: 'text/plain' },
    { url: 'https://files.invalid/a' },
    { data: { a: [1] } },
  ];
  const send = {
    message: { ...about, role: 'ROLE_USER', parts },
    configuration: { ...configuration, returnImmediately: false },
    metadata: { a: 1 },
  };
  return {
    SendMessage: send,
    SendStreamingMessage: send,
    GetTask: { id, historyLength: 1 },
    CancelTask: { id },
    SubscribeToTask: { id },
    ListTasks: {
      contextId: 'context',
      status: 'TASK_STATE_COMPLETED',
      statusTimestampAfter: '2020-01-01T00:00:00Z',
      pageSize: 2,
      pageToken: '',
      historyLength: 1,
      includeArtifacts: true,
    },
    CreateTaskPushNotificationConfig: { ...PUSH_CONFIG, taskId: id },
    GetExtendedAgentCard: {},
  };
}

export function legacySamples(id: string): Record<string, object> {
  const parts = [
    { kind: 'text', text: 'hello', metadata: { a: 1 } },
    { kind: 'file', file: { bytes: 'aGk=', name: 'hi.txt', mimeType: 'text/plain' } },
    { kind: 'file', file: { uri: 'https://files.invalid/a' } },
    { kind: 'data', data: { value: [1] }, metadata: { data_part_compat: true } },
  ];
  const send = {
    message: { ...about, kind: 'message', role: 'user', parts },
    configuration: { ...configuration, blocking: true },
    metadata: { a: 1 },
  };
  const pushNotificationConfig = { ...PUSH_CONFIG, authentication: { schemes: ['Bearer'] } };
  return {
    'message/send': send,
    'message/stream': send,
    'tasks/get': { id, historyLength: 1 },
    'tasks/cancel': { id },
    'tasks/resubscribe': { id },
    'tasks/pushNotificationConfig/set': { taskId: id, pushNotificationConfig },
    'tasks/pushNotificationConfig/get': { id, pushNotificationConfigId: 'hook' },
    'tasks/pushNotificationConfig/list': { id },
    'tasks/pushNotificationConfig/delete': { id, pushNotificationConfigId: 'hook' },
    'agent/getAuthenticatedExtendedCard': {},
  };
}

export const REST_CALLS = [
  ['POST', '/message:send', 'SendMessage'],
  ['POST', '/message:stream', 'SendStreamingMessage'],
  ['GET', '/tasks/{id}', 'GetTask'],
  ['GET', '/tasks', 'ListTasks'],
  ['POST', '/tasks/{id}:cancel', 'CancelTask'],
  ['POST', '/tasks/{id}:subscribe', 'SubscribeToTask'],
  ['GET', '/tasks/{id}:subscribe', 'SubscribeToTask'],
  ['POST', '/tasks/{id}/pushNotificationConfigs', 'CreateTaskPushNotificationConfig'],
  ['GET', '/extendedAgentCard', 'GetExtendedAgentCard'],
] as const;
