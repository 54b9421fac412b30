import type { JsonObject } from '../../../machines/protocol/a2a.js';
import { isObject } from '../../json.js';
import type { Agent } from '../../agent.js';
import type { AcpOptions } from '../acp/options.js';
import type { AnyTool } from './tool.js';

type Card = Pick<Agent, 'description' | 'name' | 'version' | 'skills' | 'requireRole'>;

interface Parent {
  /** Profiles or hand-written agents. In a list, each goes by its `name`. */
  subagents?: (Profile | Agent)[] | Record<string, Profile | Agent>;
  /** Keeps the model's messages in the session, so that a later task carries on from them. */
  history?: boolean;
}

/** Any language model of the AI SDK. */
export interface SdkModel {
  readonly specificationVersion: string;
  readonly provider: string;
  readonly modelId: string;
}

/** A model with instructions and tools. */
export interface ModelProfile extends Card, Parent {
  /** `openai:…`, `anthropic:…`, `google:…`, `openai-compatible:…` or a model; else `TROUPE_MODEL`. */
  model?: string | SdkModel;
  baseUrl?: string;
  /** The name of the variable that holds the key. */
  apiKeyEnv?: string;
  /** How long the model may be silent: seconds, or text such as `10m`, the default. 0 is for ever. */
  requestTimeout?: number | string;
  instructions?: string;
  /** Makes a step of each call of the model and of a tool, so that a task outlives a restart. */
  resumable?: boolean;
  tools?: Record<string, AnyTool>;
  mcp?: Record<string, McpServer>;
  /** The tools and subagents that run only with consent: the caller's, or that of a `role`. */
  approve?: (string | { tool: string; role: string })[];
  /** Lets the model pause the task to ask its caller a question. */
  ask?: boolean;
  /** Calls of the model in one task; 20 by default. */
  maxSteps?: number;
  /** Further tries of a request that the provider turned away; 2 by default. */
  maxRetries?: number;
  /** About how much of the history the model is sent: the newest whole exchanges that fit. */
  maxHistoryTokens?: number;
  /** Has the model keep a summary of the history that it is no longer sent. */
  summarizeHistory?: boolean;
  maxOutputTokens?: number;
  temperature?: number;
  /** The AI SDK's `providerOptions`. */
  providerOptions?: Record<string, JsonObject>;
}

/** A program (`command`) or an endpoint (`url`). */
export interface McpServer {
  command?: string;
  args?: string[];
  cwd?: string;
  /** What the program gets beyond `PATH`, `HOME` and the like: names, or names with values. */
  env?: string[] | Record<string, string>;
  url?: string;
  headers?: Record<string, string>;
  /** The name of the variable that holds a bearer token for the endpoint. */
  tokenEnv?: string;
  /** Offers the model only these of its tools. */
  tools?: string[];
  /** Offers its tools only to a caller with this role. */
  requireRole?: string;
  /** The tools that are safe to run twice, or `true` for those that the server's hints say are. */
  idempotent?: string[] | boolean;
}

/** A coding agent that speaks the Agent Client Protocol. */
export interface CodingProfile extends Card, Parent {
  acp: Pick<AcpOptions, 'command' | 'args' | 'cwd' | 'env' | 'permissions' | 'authMethod'>;
}

/** An A2A agent on another server. It can only be a subagent. */
export interface RemoteProfile extends Pick<Card, 'description' | 'name' | 'requireRole'> {
  a2a: {
    endpoint: string;
    /** As for `connect`. */
    auth?: { scheme: string; [source: string]: unknown };
    cardUrl?: string;
    interfaceUrl?: string;
    streaming?: boolean;
    caFile?: string;
    clientCertFile?: string;
    clientKeyFile?: string;
    cardKeyFile?: string;
    resend?: boolean;
    /** These three are seconds, or text such as `6h`. */
    requestTimeout?: number | string;
    taskTimeout?: number | string;
    pollInterval?: number | string;
    /** The same three, spelled as for `connect`. */
    requestTimeoutMs?: number;
    taskTimeoutMs?: number;
    pollIntervalMs?: number;
  };
}

export type ProfileOptions = ModelProfile | CodingProfile | RemoteProfile;

export type Profile = ProfileOptions & { kind: 'profile' };

/**
 * Describes an agent. The result is plain data: nothing is loaded, read or checked until it is
 * served.
 *
 * @example
 * export const researcher = defineProfile({
 *   description: 'Answers questions from the evidence',
 *   model: 'anthropic:claude-sonnet-4-5',
 *   instructions: 'Look at the evidence first.',
 *   tools: { search },
 *   history: true,
 * });
 */
export function defineProfile(options: ProfileOptions): Profile {
  return { ...options, kind: 'profile' };
}

export function isProfile(value: unknown): value is Profile {
  return isObject(value) && value.kind === 'profile';
}
