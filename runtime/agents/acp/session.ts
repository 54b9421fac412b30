import {
  type AgentCapabilities,
  type AuthMethod,
  type ClientContext,
  type InitializeResponse,
  type LoadSessionRequest,
  type NewSessionRequest,
  PROTOCOL_VERSION,
  RequestError,
} from '@agentclientprotocol/sdk';
import { propertyOf, quote } from '../../../machines/protocol/errors.js';

const METHOD_NOT_FOUND = -32601;
const AUTH_REQUIRED = -32000;

/** Offers the agent neither files nor a terminal: it works in its `cwd` with its own tools. */
export async function initialize(agent: ClientContext): Promise<InitializeResponse> {
  const response = await agent.request('initialize', {
    protocolVersion: PROTOCOL_VERSION,
    clientCapabilities: {},
  });
  const { protocolVersion } = response;
  if (protocolVersion === PROTOCOL_VERSION) return response;
  throw new Error(`the ACP agent speaks version ${protocolVersion}, not ${PROTOCOL_VERSION}`);
}

/** A method that needs a terminal is not for `authenticate`. */
const idsOf = (methods: AuthMethod[]): string[] =>
  methods.filter((method) => propertyOf(method, 'type') !== 'terminal').map(({ id }) => id);

const advised = (advice: string, error: RequestError): RequestError =>
  new RequestError(error.code, `${advice}: ${error.message}`, error.data);

const LOG_IN = "log in with its own command as the server's user, or pass on its key with env";

/** No method is tried unasked: one may open a browser, or replace the login that the agent has. */
export async function authenticate(
  agent: ClientContext,
  methods: AuthMethod[],
  methodId: string,
): Promise<void> {
  const ids = idsOf(methods);
  if (!ids.includes(methodId)) {
    const advice = ids.length > 0 ? `give one of these: ${ids.join(', ')}` : LOG_IN;
    throw new Error(`the ACP agent has no authMethod ${quote(methodId)}; ${advice}`);
  }
  await agent.request('authenticate', { methodId }).catch((error: unknown) => {
    if (!(error instanceof RequestError)) throw error;
    throw advised(`its authMethod ${quote(methodId)} did not work, so ${LOG_IN}`, error);
  });
}

const needsLogin = (error: RequestError): boolean => error.code === AUTH_REQUIRED;

/** An agent may find that it is not logged in at any request, the prompt too. */
export function withLoginAdvice(error: unknown, methods: AuthMethod[]): unknown {
  if (!(error instanceof RequestError && needsLogin(error))) return error;
  const ids = idsOf(methods).join(', ');
  return advised(ids ? `${LOG_IN}, or set authMethod (it offers ${ids})` : LOG_IN, error);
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
    if (!(error instanceof RequestError) || needsLogin(error)) throw error;
    throw advised('it cannot take up this conversation, so carry on in a new context', error);
  }
}
