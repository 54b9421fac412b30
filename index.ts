export type {
  Artifact,
  Json,
  JsonObject,
  Message,
  Part,
  Task,
  TaskState,
  TaskStatus,
} from './machines/protocol/a2a.js';
export type { Approval, ApprovalAnswer } from './machines/protocol/approvals.js';
export { A2AConfigError, TroupeError } from './machines/protocol/errors.js';
export type { Lineage, TaskLocator } from './machines/protocol/lineage.js';
export {
  type Agent,
  type ArtifactInput,
  type Content,
  defineAgent,
  type Ending,
  type Skill,
  type Turn,
  type TurnCaller,
  type TurnRequest,
  type Usage,
} from './runtime/agent.js';
export {
  type Answer,
  type AskOptions,
  type Callback,
  type StepContext,
  StepFailedError,
  StepInterruptedError,
  type StepOptions,
  type WaitOptions,
  WaitTimeoutError,
} from './runtime/steps/contract.js';
export type { ErasureTarget } from './runtime/operations/erasure-plan.js';
export type { EraseRequest, EraseResponse } from './runtime/operations/own-data.js';
export type { UsageReport } from './runtime/operations/usage.js';
export type { Logger } from './runtime/services/services.js';
export {
  type ArtifactReference,
  SessionArtifactError,
  type SessionArtifacts,
} from './runtime/turn/session-artifacts/contract.js';
export { type App, createApp } from './transport/server/create-app.js';
export { rebind, type RebindOptions, type Rebound } from './transport/server/rebind.js';
export { serve, type Server } from './transport/server/serve.js';
export type { AppOptions, ServeOptions, ServerAuth } from './transport/server/settings.js';

export type { AuthFunction, AuthRequest, SignedIn } from './transport/auth/own-sign-in.js';
export type { Credential } from './transport/auth/credential.js';
export { connect } from './transport/client/connect.js';
export {
  A2AAbortError,
  A2AAmbiguousSendError,
  A2AAuthError,
  A2ARemoteTaskError,
  A2AStructuredOutputError,
  A2ATaskPausedError,
  A2ATaskTimeoutError,
  A2ATransportError,
} from './transport/client/errors.js';
export type { ConnectOptions } from './transport/client/options.js';
export type {
  CallEvent,
  CallOptions,
  Conversation,
  ConversationIds,
  InvokeOptions,
  Remote,
  Result,
  ResultOf,
  RetryOptions,
  Schema,
  WatchOptions,
} from './transport/client/remote.js';

export {
  defineProfile,
  type Profile,
  type ProfileOptions,
} from './runtime/agents/profile/profile.js';
export { loadProfile } from './runtime/loading/load-profile.js';
export { defineTool, type Tool, type ToolContext } from './runtime/agents/profile/tool.js';
export { approvalRequest, parseApproval } from './runtime/agents/subagents/approval.js';

export { acpAgent, type AcpOptions } from './runtime/agents/acp/agent.js';
export { fromExecutor } from './runtime/agents/executor/agent.js';
export { fromLangGraph } from './runtime/agents/langgraph/agent.js';
