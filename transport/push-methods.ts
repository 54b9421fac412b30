import { ProtocolError } from '../machines/protocol-error.js';
import type { Method } from './methods.js';

const noPush = {
  answer: () =>
    Promise.reject(
      new ProtocolError(
        'PUSH_NOTIFICATION_NOT_SUPPORTED',
        'this agent sends no push notifications',
      ),
    ),
};

export const PUSH_METHODS = {
  CreateTaskPushNotificationConfig: noPush,
  GetTaskPushNotificationConfig: noPush,
  ListTaskPushNotificationConfigs: noPush,
  DeleteTaskPushNotificationConfig: noPush,
} satisfies Record<string, Method>;
