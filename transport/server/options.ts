import { roleName } from '../../runtime/operations/roles.js';
import {
  baseUrl,
  choice,
  duration,
  listOf,
  type OptionTable,
  size,
  text,
  toggle,
  webOrigin,
  wholeNumber,
} from '../../runtime/option-kinds.js';
import { STORAGE_OPTIONS } from './storage-options.js';

const count = wholeNumber(1);

/** Where `serve` listens. `createApp` leaves that to its host. */
export const LISTENER_OPTIONS = {
  host: {
    flag: 'host',
    kind: text('ADDRESS'),
    default: '127.0.0.1',
    describe: 'The address to listen on',
  },
  port: {
    flag: 'port',
    kind: wholeNumber(0, 65_535),
    default: '8000',
    describe: 'The port to listen on; 0 picks a free one',
  },
  grpcPort: {
    flag: 'grpc-port',
    kind: wholeNumber(0, 65_535),
    describe: 'Also serve gRPC, on this port; 0 picks a free one',
  },
  grpcPublicAddress: {
    flag: 'grpc-public-address',
    kind: text(
      'HOST:PORT',
      /^([\w.-]+|\[[\da-f:]+\]):\d+$/i,
      'a host and port, such as grpc.example.com:443',
    ),
    describe:
      "The gRPC address that the card advertises; by default the base URL's host and --grpc-port",
  },
  tlsCert: {
    flag: 'tls-cert',
    kind: text('FILE'),
    describe: 'Serve HTTPS, and gRPC over TLS, with this PEM certificate chain',
  },
  tlsKey: {
    flag: 'tls-key',
    kind: text('FILE'),
    describe: 'The PEM private key of --tls-cert',
  },
  tlsClientCa: {
    flag: 'tls-client-ca',
    kind: text('FILE'),
    describe: 'Require a client certificate from one of these PEM authorities; it is the principal',
  },
} satisfies OptionTable;

export const SERVICE_OPTIONS = {
  ...STORAGE_OPTIONS,
  publicUrl: {
    flag: 'public-url',
    kind: baseUrl,
    describe: 'The base URL that the card advertises; required beyond loopback',
  },
  rpcPath: {
    flag: 'rpc-path',
    kind: text('PATH', /^(\/[\w.~-]+)*\/[\w.~-]*$/, 'a path such as /a2a'),
    default: '/a2a',
    describe: 'The path of the JSON-RPC endpoint',
  },
  rest: {
    flag: 'rest',
    kind: toggle,
    default: 'true',
    describe: 'Serve HTTP+JSON under /rest',
  },
  metrics: {
    flag: 'metrics',
    kind: toggle,
    default: 'true',
    describe: 'Serve Prometheus metrics at /metrics, to authenticated callers',
  },
  legacy: {
    flag: 'legacy',
    kind: toggle,
    default: 'true',
    describe: 'Serve A2A 0.3 clients over JSON-RPC',
  },
  lenient: {
    flag: 'lenient',
    kind: toggle,
    default: 'false',
    describe: 'Take requests that bend the specification but are unambiguous',
  },
  closingCopy: {
    flag: 'closing-copy',
    kind: toggle,
    default: 'true',
    describe: 'End a streamed text with one update that holds all of it',
  },
  requireRole: {
    flag: 'require-role',
    kind: listOf(roleName),
    describe: 'Refuse a caller who has none of these roles, with HTTP 403; repeatable',
  },
  corsOrigin: {
    flag: 'cors-origin',
    kind: listOf(webOrigin),
    describe: 'Let web pages from this origin call, or * for any; repeatable',
  },
  allowUnauthenticated: {
    flag: 'allow-unauthenticated',
    kind: toggle,
    default: 'false',
    describe: 'Serve this machine without a credential; refuses a foreign Host or Origin',
  },
  publicCard: {
    flag: 'public-card',
    kind: toggle,
    default: 'false',
    describe: 'Serve the Agent Card without a credential',
  },
  cardSigningKey: {
    flag: 'card-signing-key',
    kind: text('FILE'),
    describe: 'Sign the Agent Card with this private key, PEM or JWK',
  },
  keepQueued: {
    flag: 'keep-queued',
    kind: toggle,
    default: 'false',
    describe: 'Let turns that have not started outlast a restart, and then run in their order',
  },
  dedupe: {
    flag: 'dedupe',
    kind: toggle,
    default: 'true',
    describe: 'Answer a resent message with its first task, and run nothing',
  },
  dedupeWindowMs: {
    flag: 'dedupe-window',
    kind: duration,
    default: '24h',
    describe: 'How long a message id is remembered after its task is dropped',
  },
  heartbeatMs: {
    flag: 'heartbeat',
    kind: duration,
    default: '10s',
    describe: 'Send a comment on a stream that is quiet for this long; 0 is off',
  },
  stallTimeoutMs: {
    flag: 'stall-timeout',
    kind: duration,
    default: '10s',
    describe:
      'Drop a client that stops sending its request, or reading its answer, for this long; 0 is off',
  },
  shutdownGraceMs: {
    flag: 'shutdown-grace',
    kind: duration,
    default: '30s',
    describe: 'How long running and queued turns may go on at shutdown',
  },
  turnTimeoutMs: {
    flag: 'turn-timeout',
    kind: duration,
    default: '0',
    describe: 'Fail a task whose turn runs for this long; 0 is off',
  },
  pauseTimeoutMs: {
    flag: 'pause-timeout',
    kind: duration,
    default: '30d',
    describe: 'Fail a task that stays paused for this long; 0 is off',
  },
  logLevel: {
    flag: 'log-level',
    kind: choice('info', 'warn', 'error', 'silent'),
    default: 'info',
    describe: 'The least level that is logged to stderr',
  },
} satisfies OptionTable;

export const LIMIT_OPTIONS = {
  maxRequestBytes: {
    flag: 'max-request-bytes',
    kind: size,
    default: '16MiB',
    describe: 'Of a request body; past it, HTTP 413. JSON may nest 64 deep',
  },
  maxRequestValues: {
    flag: 'max-request-values',
    kind: count,
    default: '1000000',
    describe: 'JSON values in a request, objects and arrays included; past it, HTTP 413',
  },
  maxBytesInFlight: {
    flag: 'max-bytes-in-flight',
    kind: size,
    default: '64MiB',
    describe:
      'Of large requests and answers, half for one of several principals; past it, they wait',
  },
  maxInputChars: {
    flag: 'max-input-chars',
    kind: count,
    default: '1000000',
    describe: "Of a message's text; past it, invalid params and no task",
  },
  maxSchemaBytes: {
    flag: 'max-schema-bytes',
    kind: size,
    default: '32KiB',
    describe: "Of a caller's output schema; past it, the task fails before the agent runs",
  },
  maxResponseBytes: {
    flag: 'max-response-bytes',
    kind: size,
    default: '16MiB',
    describe: "Of a task's artifacts; past it, the task fails",
  },
  maxTaskBytes: {
    flag: 'max-task-bytes',
    kind: size,
    default: '128MiB',
    describe: "Of a task's whole log, with 64 bytes or more for a value; past it, the task fails",
  },
  maxCheckpointBytes: {
    flag: 'max-checkpoint-bytes',
    kind: size,
    default: '64MiB',
    describe: "Of a session's state and history; past it, the task fails and adds nothing",
  },
  maxSteps: {
    flag: 'max-steps',
    kind: count,
    default: '10000',
    describe: "A task's steps, waits included; past it, the task fails",
  },
  maxStepBytes: {
    flag: 'max-step-bytes',
    kind: size,
    default: '4MiB',
    describe: "Of a step's result; past it, the task fails",
  },
  maxRecoveries: {
    flag: 'max-recoveries',
    kind: wholeNumber(0),
    default: '5',
    describe: 'Resumptions after a crash, in a row, that finish no step; past it, the task fails',
  },
  tokensPerDay: {
    flag: 'tokens-per-day',
    kind: wholeNumber(0),
    describe: 'Model tokens for a principal with no budget of its own; past it, HTTP 429',
  },
  maxConcurrency: {
    flag: 'max-concurrency',
    kind: count,
    default: '64',
    describe: 'Turns that run at once; the rest wait as submitted',
  },
  maxPendingTasks: {
    flag: 'max-pending-tasks',
    kind: count,
    default: '1024',
    describe: 'Submitted and working tasks, half for one of several principals; past it, HTTP 429',
  },
  maxStreams: {
    flag: 'max-streams',
    kind: count,
    default: '10000',
    describe: 'Open streams, half for one of several principals; past it, HTTP 429',
  },
  maxSessions: {
    flag: 'max-sessions',
    kind: count,
    default: '10000',
    describe: "A principal's sessions; past it, the longest idle goes, or else HTTP 429",
  },
  maxTasksPerPrincipal: {
    flag: 'max-tasks-per-principal',
    kind: count,
    default: '10000',
    describe: "A principal's tasks; past it, the earliest finished goes, or else HTTP 429",
  },
  maxTasks: {
    flag: 'max-tasks',
    kind: count,
    default: '1000000',
    describe: 'Tasks in all, and as many sessions; enforced in the same way',
  },
} satisfies OptionTable;

export const SESSION_ARTIFACT_OPTIONS = {
  artifactLifetimeMs: {
    flag: 'artifact-lifetime',
    kind: duration,
    default: '1h',
    describe: 'How long a session artifact lasts from when it is stored; 0 is off',
  },
  artifactIdleTimeoutMs: {
    flag: 'artifact-idle-timeout',
    kind: duration,
    default: '0',
    describe: 'How long a session artifact lasts from its last use; 0 is off',
  },
  maxSessionArtifacts: {
    flag: 'max-session-artifacts',
    kind: count,
    default: '128',
    describe: 'Artifacts in one session; past it, storing one is an error',
  },
  maxSessionArtifactBytes: {
    flag: 'max-session-artifact-bytes',
    kind: size,
    default: '256MB',
    describe: "Of one session's artifacts; past it, storing one is an error",
  },
} satisfies OptionTable;

export const PUSH_OPTIONS = {
  push: {
    flag: 'push',
    kind: toggle,
    default: 'false',
    describe: 'Send push notifications to the webhooks that callers register',
  },
  pushAllow: {
    flag: 'push-allow',
    kind: listOf(text('HOST', /^[\w.:[\]-]+$/, 'a host, with or without a port')),
    describe: 'A host that may be a webhook though it is not public or not HTTPS; repeatable',
  },
  maxPushConfigs: {
    flag: 'max-push-configs',
    kind: count,
    default: '10',
    describe: 'Webhooks of one task; past it, invalid params',
  },
  pushRetryWindowMs: {
    flag: 'push-retry-window',
    kind: duration,
    default: '24h',
    describe: 'Give up on a webhook that has failed for this long',
  },
} satisfies OptionTable;

/** The one source of each option's name, flag, variable, default, check and documentation. */
export const SERVER_OPTIONS = {
  ...LISTENER_OPTIONS,
  ...SERVICE_OPTIONS,
  ...LIMIT_OPTIONS,
  ...SESSION_ARTIFACT_OPTIONS,
  ...PUSH_OPTIONS,
};
