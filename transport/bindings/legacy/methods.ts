/**
 * The JSON-RPC methods of A2A 0.3, each a 1.0 method between two translations. The SDK's own
 * translation is not used: it reads bad base64 as an empty file, stops waiting when `blocking`
 * is left out, and never marks `input-required` as `final`.
 */
import { ProtocolError } from '../../../machines/protocol/protocol-error.js';
import { endsASend } from '../../../runtime/operations/operations.js';
import { type Method, METHODS } from '../methods.js';
import { withLegacyFields } from './card.js';
import {
  configIdOf,
  deleteConfigRequestOf,
  sendRequestOf,
  setConfigRequestOf,
} from './requests.js';
import { legacyEvent, legacyPushConfig, legacyTask, type ShownPushConfig } from './responses.js';

export interface Translation {
  method: Method;
  params: unknown;
  /** Takes what `method` answers or streams, whose type the table of methods does not keep. */
  result: (result: never) => unknown;
}

type ConfigList = { configs?: ShownPushConfig[] };

function firstConfig({ configs: [first] = [] }: ConfigList): object {
  if (first) return legacyPushConfig(first);
  throw new ProtocolError('TASK_NOT_FOUND', 'the task has no push notification config');
}

const as =
  (
    name: keyof typeof METHODS,
    result: Translation['result'],
    translate = (params: unknown): unknown => params,
  ) =>
  (params: unknown): Translation => ({ method: METHODS[name], params: translate(params), result });

export const LEGACY_METHODS: Record<string, (params: unknown) => Translation> = {
  'message/send': as('SendMessage', legacyEvent, sendRequestOf),
  'message/stream': as(
    'SendStreamingMessage',
    (event) => legacyEvent(event, endsASend),
    sendRequestOf,
  ),
  'tasks/get': as('GetTask', legacyTask),
  'tasks/cancel': as('CancelTask', legacyTask),
  'tasks/resubscribe': as('SubscribeToTask', legacyEvent),
  'tasks/pushNotificationConfig/set': as(
    'CreateTaskPushNotificationConfig',
    legacyPushConfig,
    setConfigRequestOf,
  ),
  'tasks/pushNotificationConfig/get'(given) {
    const params = configIdOf(given);
    return params.id === undefined
      ? as('ListTaskPushNotificationConfigs', firstConfig)(params)
      : as('GetTaskPushNotificationConfig', legacyPushConfig)(params);
  },
  'tasks/pushNotificationConfig/list': as(
    'ListTaskPushNotificationConfigs',
    ({ configs = [] }: ConfigList) => configs.map(legacyPushConfig),
    configIdOf,
  ),
  'tasks/pushNotificationConfig/delete': as(
    'DeleteTaskPushNotificationConfig',
    () => null,
    deleteConfigRequestOf,
  ),
  'agent/getAuthenticatedExtendedCard': as('GetExtendedAgentCard', withLegacyFields),
};
