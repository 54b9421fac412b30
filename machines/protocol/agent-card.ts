import type { JsonObject } from './a2a.js';

/** The A2A 1.0 Agent Card, in JSON. */
export interface AgentCard {
  name: string;
  description: string;
  version: string;
  provider?: { organization: string; url: string };
  documentationUrl?: string;
  iconUrl?: string;
  supportedInterfaces: AgentInterface[];
  capabilities: {
    streaming?: boolean;
    pushNotifications?: boolean;
    extendedAgentCard?: boolean;
    extensions?: AgentExtension[];
  };
  securitySchemes?: Record<string, SecurityScheme>;
  securityRequirements?: SecurityRequirement[];
  defaultInputModes: string[];
  defaultOutputModes: string[];
  skills: AgentSkill[];
  signatures?: CardSignature[];
}

/** A JWS whose payload is the card without its signatures, in canonical form. */
export interface CardSignature {
  protected: string;
  signature: string;
  header?: JsonObject;
}

export interface AgentInterface {
  url: string;
  protocolBinding: string;
  protocolVersion: string;
  tenant?: string;
}

export interface AgentExtension {
  uri: string;
  description?: string;
  required?: boolean;
  params?: JsonObject;
}

export interface AgentSkill {
  id: string;
  name: string;
  description: string;
  tags: string[];
  examples?: string[];
  inputModes?: string[];
  outputModes?: string[];
}

/** Holds exactly one of its fields. */
export interface SecurityScheme {
  httpAuthSecurityScheme?: { scheme: string; bearerFormat?: string };
  apiKeySecurityScheme?: { location: string; name: string };
  oauth2SecurityScheme?: JsonObject;
  openIdConnectSecurityScheme?: { openIdConnectUrl: string };
  mtlsSecurityScheme?: JsonObject;
}

/** Every scheme that is named must be satisfied. */
export interface SecurityRequirement {
  schemes: Record<string, { list?: string[] }>;
}

export const AGENT_CARD_PATH = '/.well-known/agent-card.json';

/** Where a server that signs its card publishes the key. */
export const CARD_KEYS_PATH = '/.well-known/jwks.json';

export const STREAM_REPLAY_URI = 'urn:a2a-troupe:stream-replay:v1';
