import type { Caller } from '../../runtime/operations/operations.js';
import type { PushConfigs } from '../../runtime/push/configs.js';
import {
  parseCreatePushConfig,
  parseListPushConfigs,
  parsePushConfigId,
} from '../../runtime/push/requests.js';
import type { Invocation, Method } from './methods.js';

function pushMethod(
  act: (configs: PushConfigs, caller: Caller, params: unknown) => Promise<object>,
): { answer(invocation: Invocation): Promise<object> } {
  return {
    async answer({ operations: { pushConfigs }, caller, params }) {
      pushConfigs.checkEnabled();
      return act(pushConfigs, caller, params);
    },
  };
}

export const PUSH_METHODS = {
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
} satisfies Record<string, Method>;
