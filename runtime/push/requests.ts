/** The shapes of the push configuration requests. */
import type {
  ListPushConfigsRequest,
  PushConfig,
  PushConfigIdRequest,
} from '../../machines/protocol/a2a.js';
import { chosenId, string } from '../operations/requests.js';
import { parserOf, type Shape } from '../operations/shape.js';

/** These go out as header values, which can hold nothing else. */
const headerValue: Shape = { type: 'string', maxLength: 8192, format: 'printable ASCII' };

const fields: Record<string, Shape> = {
  id: chosenId,
  url: { type: 'string', maxLength: 4096 },
  token: headerValue,
  authentication: {
    type: 'object',
    required: ['scheme'],
    properties: { scheme: headerValue, credentials: headerValue },
  },
};

export const INLINE_FIELD = 'configuration.taskPushNotificationConfig';

export const parseInlineConfig = parserOf<PushConfig>(
  { type: 'object', required: ['url'], properties: fields },
  INLINE_FIELD,
);

export const parseCreatePushConfig = parserOf<PushConfig & { taskId: string }>({
  type: 'object',
  required: ['taskId', 'url'],
  properties: { ...fields, taskId: string },
});

export const parsePushConfigId = parserOf<PushConfigIdRequest>({
  type: 'object',
  required: ['taskId', 'id'],
  properties: { taskId: string, id: string },
});

export const parseListPushConfigs = parserOf<ListPushConfigsRequest>({
  type: 'object',
  required: ['taskId'],
  properties: { taskId: string, pageSize: { type: 'integer', minimum: 0 }, pageToken: string },
});
