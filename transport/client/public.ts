export type { Credential } from '../credential.js';
export { connect } from './connect.js';
export {
  A2AAbortError,
  A2AAmbiguousSendError,
  A2AAuthError,
  A2ARemoteTaskError,
  A2AStructuredOutputError,
  A2ATaskPausedError,
  A2ATaskTimeoutError,
  A2ATransportError,
} from './errors.js';
export type { ConnectOptions } from './options.js';
export type {
  CallEvent,
  CallOptions,
  Conversation,
  ConversationIds,
  InvokeOptions,
  Remote,
  Result,
  ResultOf,
  Schema,
  WatchOptions,
} from './remote.js';
