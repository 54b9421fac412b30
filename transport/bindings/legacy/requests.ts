/**
 * A2A 0.3 requests as 1.0 ones. What 0.3 spells differently is checked here, so that an error
 * names the field as the caller wrote it; the rest passes through to the 1.0 parsers.
 */
import type { Json, JsonObject, Part } from '../../../machines/protocol/a2a.js';
import { propertyOf } from '../../../machines/protocol/errors.js';
import { invalidParams } from '../../../machines/protocol/protocol-error.js';
import { isObject } from '../../../runtime/json.js';
import { boolean, string, strings, struct } from '../../../runtime/operations/requests.js';
import { parserOf, type Shape } from '../../../runtime/operations/shape.js';

/** The official SDKs' mark on a data part that is no object, and travels as `{ value }`. */
export const WRAPPED = 'data_part_compat';

interface LegacyPart {
  text?: string;
  file?: { bytes?: string; uri?: string; name?: string; mimeType?: string };
  data?: Json;
  metadata?: JsonObject;
}

interface LegacyPushConfig {
  id?: string;
  url: string;
  token?: string;
  authentication?: { schemes: string[]; credentials?: string };
}

const part: Shape = {
  type: 'object',
  exactlyOne: ['text', 'file', 'data'],
  properties: {
    text: string,
    file: {
      type: 'object',
      exactlyOne: ['bytes', 'uri'],
      properties: {
        bytes: { type: 'string', format: 'base64' },
        uri: string,
        name: string,
        mimeType: string,
      },
    },
    data: struct,
    metadata: struct,
  },
};

const pushNotificationConfig: Shape = {
  type: 'object',
  required: ['url'],
  properties: {
    id: string,
    url: string,
    token: string,
    authentication: {
      type: 'object',
      required: ['schemes'],
      properties: { schemes: { ...strings, minItems: 1 }, credentials: string },
    },
  },
};

const parseSend = parserOf<{
  message: { role: 'user' | 'agent'; parts: LegacyPart[] };
  configuration?: { blocking?: boolean; pushNotificationConfig?: LegacyPushConfig };
}>({
  type: 'object',
  required: ['message'],
  properties: {
    message: {
      type: 'object',
      required: ['role', 'parts'],
      properties: {
        role: { enum: ['user', 'agent'] },
        parts: { type: 'array', minItems: 1, items: part },
      },
    },
    configuration: { type: 'object', properties: { blocking: boolean, pushNotificationConfig } },
  },
});

const parseSetConfig = parserOf<{ taskId: string; pushNotificationConfig: LegacyPushConfig }>({
  type: 'object',
  required: ['taskId', 'pushNotificationConfig'],
  properties: { taskId: string, pushNotificationConfig },
});

const parseConfigId = parserOf<{ id: string; pushNotificationConfigId?: string }>({
  type: 'object',
  required: ['id'],
  properties: { id: string, pushNotificationConfigId: string },
});

function partOf({ text, file, data, metadata }: LegacyPart): Part {
  if (file) {
    const { bytes: raw, uri: url, name: filename, mimeType: mediaType } = file;
    return { raw, url, filename, mediaType, metadata };
  }
  const { [WRAPPED]: wrapped, ...others } = metadata ?? {};
  if (wrapped !== true || !isObject(data) || !('value' in data)) return { text, data, metadata };
  return { data: data.value, metadata: Object.keys(others).length > 0 ? others : undefined };
}

function pushConfigOf({ authentication: given, ...config }: LegacyPushConfig): object {
  // 1.0 has one scheme where 0.3 has a list.
  const authentication = given && { scheme: given.schemes[0], credentials: given.credentials };
  return { ...config, authentication };
}

export function sendRequestOf(params: unknown): object {
  const { message, configuration: { blocking, pushNotificationConfig: push } = {} } =
    parseSend(params);
  const given = (name: string): object => Object(propertyOf(params, name));
  return {
    message: {
      ...given('message'),
      role: `ROLE_${message.role.toUpperCase()}`,
      parts: message.parts.map(partOf),
    },
    configuration: {
      ...given('configuration'),
      // 0.3 servers wait unless they are told not to.
      returnImmediately: blocking === false || undefined,
      taskPushNotificationConfig: push && pushConfigOf(push),
    },
    metadata: propertyOf(params, 'metadata'),
  };
}

export function setConfigRequestOf(params: unknown): object {
  const { taskId, pushNotificationConfig: config } = parseSetConfig(params);
  return { ...pushConfigOf(config), taskId };
}

export function configIdOf(params: unknown): { taskId: string; id?: string } {
  const { id: taskId, pushNotificationConfigId: id } = parseConfigId(params);
  return { taskId, id };
}

export function deleteConfigRequestOf(params: unknown): object {
  const request = configIdOf(params);
  if (request.id === undefined) throw invalidParams('pushNotificationConfigId', 'is required');
  return request;
}
