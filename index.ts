export type {
  Artifact,
  Json,
  JsonObject,
  Message,
  Part,
  Task,
  TaskState,
  TaskStatus,
} from './machines/a2a.js';
export { A2AConfigError, TroupeError } from './machines/errors.js';
export type { Lineage, TaskLocator } from './machines/lineage.js';
export {
  type Agent,
  type ArtifactInput,
  type Content,
  defineAgent,
  type Ending,
  type Skill,
  type Turn,
  type TurnRequest,
} from './runtime/agent.js';
export type { Logger } from './runtime/services.js';
export {
  type ArtifactReference,
  SessionArtifactError,
  type SessionArtifacts,
} from './runtime/session-artifacts/contract.js';
export type { ServerAuth } from './transport/authentication.js';
export { type App, createApp } from './transport/create-app.js';
export { rebind, type RebindOptions, type Rebound } from './transport/rebind.js';
export { serve, type Server } from './transport/serve.js';
export type { AppOptions, ServeOptions } from './transport/settings.js';
export * from './transport/client/public.js';
export * from './runtime/agents/public-profiles.js';
export * from './runtime/agents/public-adapters.js';
