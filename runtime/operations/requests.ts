/** The shapes of A2A's requests. Every binding parses with these, so all accept the same. */
import {
  type GetTaskRequest,
  type ListTasksRequest,
  type SendMessageRequest,
  TASK_STATES,
  type TaskIdRequest,
} from '../../machines/protocol/a2a.js';
import type {
  AnswerApprovalRequest,
  ListApprovalsRequest,
} from '../../machines/protocol/approvals.js';
import { parserOf, type Shape } from './shape.js';

export const MAX_ID_LENGTH = 1024;

export const string: Shape = { type: 'string' };
export const strings: Shape = { type: 'array', items: string };
export const boolean: Shape = { type: 'boolean' };
export const struct: Shape = { type: 'object' };
export const chosenId: Shape = { type: 'string', maxLength: MAX_ID_LENGTH };
const pageSize: Shape = { type: 'integer', minimum: 1, maximum: 100 };
const historyLength: Shape = { type: 'integer', minimum: 0 };

export const parts: Shape = {
  type: 'array',
  minItems: 1,
  items: {
    type: 'object',
    exactlyOne: ['text', 'raw', 'url', 'data'],
    properties: {
      text: string,
      raw: { type: 'string', format: 'base64' },
      url: string,
      data: {},
      filename: string,
      mediaType: string,
      metadata: struct,
    },
  },
};

const message: Shape = {
  type: 'object',
  required: ['messageId', 'role', 'parts'],
  properties: {
    messageId: chosenId,
    role: { enum: ['ROLE_USER', 'ROLE_AGENT'], numbered: ['', 'ROLE_USER', 'ROLE_AGENT'] },
    parts,
    taskId: string,
    contextId: chosenId,
    metadata: struct,
    extensions: strings,
    referenceTaskIds: strings,
  },
};

const stateFilter: Shape = {
  enum: TASK_STATES,
  numbered: [
    'TASK_STATE_UNSPECIFIED',
    'TASK_STATE_SUBMITTED',
    'TASK_STATE_WORKING',
    'TASK_STATE_COMPLETED',
    'TASK_STATE_FAILED',
    'TASK_STATE_CANCELED',
    'TASK_STATE_INPUT_REQUIRED',
    'TASK_STATE_REJECTED',
    'TASK_STATE_AUTH_REQUIRED',
  ],
  // The official SDK sends UNRECOGNIZED when its caller leaves the filter out.
  unset: [0, '', 'TASK_STATE_UNSPECIFIED', 'UNRECOGNIZED'],
  type: 'string',
};

export const parseSendMessage = parserOf<SendMessageRequest>({
  type: 'object',
  required: ['message'],
  properties: {
    message,
    metadata: struct,
    configuration: {
      type: 'object',
      properties: {
        acceptedOutputModes: strings,
        historyLength,
        returnImmediately: boolean,
        taskPushNotificationConfig: struct,
      },
    },
  },
});

export const parseTaskId = parserOf<TaskIdRequest>({
  type: 'object',
  required: ['id'],
  properties: { id: string },
});

export const parseGetTask = parserOf<GetTaskRequest>({
  type: 'object',
  required: ['id'],
  properties: { id: string, historyLength },
});

export const parseListTasks = parserOf<ListTasksRequest>({
  type: 'object',
  properties: {
    contextId: chosenId,
    status: stateFilter,
    statusTimestampAfter: { type: 'string', format: 'date-time' },
    pageSize,
    pageToken: string,
    historyLength,
    includeArtifacts: boolean,
  },
});

export const parseListApprovals = parserOf<ListApprovalsRequest>({
  type: 'object',
  properties: { pageSize, pageToken: string },
});

export const parseAnswerApproval = parserOf<AnswerApprovalRequest>({
  type: 'object',
  required: ['id', 'parts'],
  properties: { id: chosenId, parts, messageId: chosenId },
});
