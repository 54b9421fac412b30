import type { ActorOptions, AnyActorLogic } from 'xstate';
import type { Store, UsageReader } from '../../storage/store.js';
import type { Agent } from '../agent.js';
import type { Clock } from './clock.js';
import type { Notifier } from '../push/notifier.js';
import type { Secrets } from './secrets.js';

/** The part of pino's interface that Troupe uses. */
export interface Logger {
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
  error(fields: object, message: string): void;
}

/** The options that the runtime acts on; `transport/server/options.ts` describes each. */
export interface Limits {
  keepQueued: boolean;
  lenient: boolean;
  closingCopy: boolean;
  dedupe: boolean;
  dedupeWindowMs: number;
  turnTimeoutMs: number;
  pauseTimeoutMs: number;
  maxBytesInFlight: number;
  maxInputChars: number;
  maxSchemaBytes: number;
  maxResponseBytes: number;
  maxTaskBytes: number;
  maxCheckpointBytes: number;
  maxSteps: number;
  maxStepBytes: number;
  maxRecoveries: number;
  maxConcurrency: number;
  maxPendingTasks: number;
  maxStreams: number;
  maxSessions: number;
  maxTasksPerPrincipal: number;
  maxTasks: number;
  maxStateBytes?: number;
  retainMs?: number;
  tokensPerDay?: number;
  artifactLifetimeMs: number;
  artifactIdleTimeoutMs: number;
  maxSessionArtifacts: number;
  maxSessionArtifactBytes: number;
  maxPushConfigs: number;
  pushRetryWindowMs: number;
}

/** An XState inspector: a function, or an observer, of inspection events. */
export type Inspect = NonNullable<ActorOptions<AnyActorLogic>['inspect']>;

/** All that the runtime takes from outside. */
export interface Services {
  agent: Agent;
  store: Store;
  /** That of the server's other agents, since a principal has one budget for them all. */
  usageElsewhere?: () => UsageReader[];
  limits: Limits;
  /** Whether there can be more than one principal, so that none may take all of a limit. */
  severalPrincipals: boolean;
  clock: Clock;
  /** A unique id that sorts after those made before it. */
  newId: () => string;
  /** Names this run of the server. */
  bootId: string;
  log: Logger;
  secrets: Secrets;
  /** The URL of the callback with this token. Throws if the server has no address. */
  callbackUrl: (token: string) => string;
  /** Without one, push notifications are off. */
  notifier?: Notifier;
  /** Given to every task and session actor. */
  inspect?: Inspect;
}
