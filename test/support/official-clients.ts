/** The official clients, each behind the same functions, which take and give A2A 1.0 JSON. */
import * as sdk from '@a2a-js/sdk';
import * as current from '@a2a-js/sdk/client';
import { GrpcTransportFactory } from '@a2a-js/sdk/client/grpc';
import { legacyPushNotificationToV1StreamResponse } from '@a2a-js/sdk/compat/v0_3';
import * as old from 'a2a-sdk-v03/client';
import { onTestFinished } from 'vitest';
import { SECRET } from './rpc.js';

export const BINDINGS = ['JSONRPC', 'HTTP+JSON', 'GRPC', '0.3'] as const;
export type Binding = (typeof BINDINGS)[number];

interface How {
  /** Sent with each call. */
  headers?: Record<string, string>;
  /** Sent when fetching the card; by default, the test servers' secret. */
  cardHeaders?: Record<string, string>;
  fetch?: typeof fetch;
  grpc?: ConstructorParameters<typeof GrpcTransportFactory>[0];
}

const ALICE = { authorization: `Bearer ${SECRET}` };

async function* mapped(events: AsyncIterable<any>, change: (event: any) => any) {
  for await (const event of events) yield change(event);
}

function resolving({ cardHeaders = ALICE, fetch: send = fetch }: How) {
  return {
    fetchImpl: (url, init?) => send(url, { headers: { ...init?.headers, ...cardHeaders } }),
  };
}

async function currentClient(binding: Binding, url: string, how: How) {
  const client = await new current.ClientFactory({
    transports: [
      new current.JsonRpcTransportFactory({ fetchImpl: how.fetch }),
      new current.RestTransportFactory({ fetchImpl: how.fetch }),
      new GrpcTransportFactory(how.grpc),
    ],
    preferredTransports: [binding],
    cardResolver: new current.DefaultAgentCardResolver(resolving(how)),
  }).createFromUrl(url);
  onTestFinished(() => (client.transport as any).grpcClient?.close());
  const options = (signal?: AbortSignal) => ({ serviceParameters: how.headers ?? ALICE, signal });
  const unary = (name: string, from: any, to: (result: any) => any) => async (params: object) =>
    to(await client[name](from.fromJSON(params), options()));
  const streaming = (name: string, from: any) => (params: object, signal?: AbortSignal) =>
    mapped(client[name](from.fromJSON(params), options(signal)), (event) =>
      sdk.StreamResponse.toJSON(event),
    );
  const task = (result) => sdk.Task.toJSON(result);
  const config = (result) => sdk.TaskPushNotificationConfig.toJSON(result);
  return {
    send: unary('sendMessage', sdk.SendMessageRequest, (result) =>
      'messageId' in result ? { message: sdk.Message.toJSON(result) } : { task: task(result) },
    ),
    stream: streaming('sendMessageStream', sdk.SendMessageRequest),
    subscribe: streaming('resubscribeTask', sdk.SubscribeToTaskRequest),
    get: unary('getTask', sdk.GetTaskRequest, task),
    cancel: unary('cancelTask', sdk.CancelTaskRequest, task),
    list: unary('listTasks', sdk.ListTasksRequest, (page) => sdk.ListTasksResponse.toJSON(page)),
    setConfig: unary('createTaskPushNotificationConfig', sdk.TaskPushNotificationConfig, config),
    getConfig: unary(
      'getTaskPushNotificationConfig',
      sdk.GetTaskPushNotificationConfigRequest,
      config,
    ),
    listConfigs: unary(
      'listTaskPushNotificationConfig',
      sdk.ListTaskPushNotificationConfigsRequest,
      ({ configs }) => configs.map(config),
    ),
    deleteConfig: unary(
      'deleteTaskPushNotificationConfig',
      sdk.DeleteTaskPushNotificationConfigRequest,
      () => {},
    ),
    card: async (): Promise<any> => sdk.AgentCard.toJSON(await client.getAgentCard(options())),
  };
}

/** By the SDK's translation, which owes nothing to the server's. */
const fromOld = (event): any =>
  sdk.StreamResponse.toJSON(legacyPushNotificationToV1StreamResponse(event));

function oldPart({ text, data, raw, url, filename, mediaType, metadata }) {
  if (text !== undefined) return { kind: 'text', text, metadata };
  if (data !== undefined) return { kind: 'data', data, metadata };
  return { kind: 'file', file: { bytes: raw, uri: url, name: filename, mimeType: mediaType } };
}

function oldConfig({ id, url, token, authentication: given }) {
  const authentication = given && { schemes: [given.scheme], credentials: given.credentials };
  return { id, url, token, authentication };
}

function oldSend({ message, configuration = {}, metadata }: any): any {
  const { returnImmediately, taskPushNotificationConfig: push, ...rest } = configuration;
  return {
    message: { ...message, kind: 'message', role: 'user', parts: message.parts.map(oldPart) },
    configuration: {
      ...rest,
      blocking: !returnImmediately,
      pushNotificationConfig: push && oldConfig(push),
    },
    metadata,
  };
}

function fromOldConfig({ taskId, pushNotificationConfig: { authentication, ...config } }: any) {
  return {
    taskId,
    ...config,
    authentication: authentication && { scheme: authentication.schemes[0] },
  };
}

async function oldClient(url: string, how: How): ReturnType<typeof currentClient> {
  const client = await new old.ClientFactory({
    transports: [
      new old.JsonRpcTransportFactory({ fetchImpl: how.fetch }),
      new old.RestTransportFactory(),
    ],
    cardResolver: new old.DefaultAgentCardResolver(resolving(how)),
  }).createFromUrl(url);
  const options = (signal?: AbortSignal) => ({ serviceParameters: how.headers ?? ALICE, signal });
  const named = ({ taskId, id }: any) => ({ id: taskId, pushNotificationConfigId: id });
  return {
    send: async (params) => fromOld(await client.sendMessage(oldSend(params), options())),
    stream: (params, signal) =>
      mapped(client.sendMessageStream(oldSend(params), options(signal)), fromOld),
    subscribe: (params: any, signal) =>
      mapped(client.resubscribeTask(params, options(signal)), fromOld),
    get: async (params: any) => fromOld(await client.getTask(params, options())).task,
    cancel: async (params: any) => fromOld(await client.cancelTask(params, options())).task,
    list: () => Promise.reject(new Error('0.3 JSON-RPC cannot list tasks')),
    async setConfig(config: any) {
      const params = { taskId: config.taskId, pushNotificationConfig: oldConfig(config) };
      return fromOldConfig(await client.setTaskPushNotificationConfig(params, options()));
    },
    getConfig: async (params) =>
      fromOldConfig(await client.getTaskPushNotificationConfig(named(params), options())),
    listConfigs: async (params) =>
      (await client.listTaskPushNotificationConfig(named(params), options())).map(fromOldConfig),
    deleteConfig: (params) => client.deleteTaskPushNotificationConfig(named(params), options()),
    card: () => client.getAgentCard(options()),
  };
}

/** Finds its binding on the card at `url`, as a user's client would. */
export function officialClient(binding: Binding, url: string, how: How = {}) {
  return binding === '0.3' ? oldClient(url, how) : currentClient(binding, url, how);
}
