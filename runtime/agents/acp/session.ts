import {
  type AgentCapabilities,
  type ClientContext,
  type LoadSessionRequest,
  type NewSessionRequest,
  PROTOCOL_VERSION,
  RequestError,
} from '@agentclientprotocol/sdk';
import { propertyOf } from '../../../machines/protocol/errors.js';

const METHOD_NOT_FOUND = -32601;

/** Offers the agent neither files nor a terminal: it works in its `cwd` with its own tools. */
export async function initialize(agent: ClientContext): Promise<AgentCapabilities> {
  const { protocolVersion, agentCapabilities = {} } = await agent.request('initialize', {
    protocolVersion: PROTOCOL_VERSION,
    clientCapabilities: {},
  });
  if (protocolVersion === PROTOCOL_VERSION) return agentCapabilities;
  throw new Error(`the ACP agent speaks version ${protocolVersion}, not ${PROTOCOL_VERSION}`);
}

/** Whether this agent can take up a session in a new process. */
export function keepsSessions(can: AgentCapabilities): boolean {
  return Boolean(can.sessionCapabilities?.resume ?? can.loadSession);
}

async function reopen(
  agent: ClientContext,
  can: AgentCapabilities,
  session: LoadSessionRequest,
): Promise<unknown> {
  if (!can.sessionCapabilities?.resume) return agent.request('session/load', session);
  return agent.request('session/resume', session).catch((error: unknown) => {
    // Qwen Code 0.15 announces the method, and then does not know it.
    if (propertyOf(error, 'code') !== METHOD_NOT_FOUND || !can.loadSession) throw error;
    return agent.request('session/load', session);
  });
}

/** Takes up the saved session, or begins one. Returns its id. */
export async function openSession(
  agent: ClientContext,
  can: AgentCapabilities,
  saved: unknown,
  where: NewSessionRequest,
): Promise<string> {
  if (!keepsSessions(can) || typeof saved !== 'string') {
    return (await agent.request('session/new', where)).sessionId;
  }
  try {
    await reopen(agent, can, { ...where, sessionId: saved });
    return saved;
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    const advice = 'it cannot take up this conversation, so carry on in a new context';
    throw new RequestError(error.code, `${advice}: ${error.message}`, error.data);
  }
}
