import {
  type AgentCapabilities,
  type ClientContext,
  type NewSessionRequest,
  PROTOCOL_VERSION,
  RequestError,
} from '@agentclientprotocol/sdk';

/** Offers the agent neither files nor a terminal: it works in its `cwd` with its own tools. */
export async function initialize(agent: ClientContext): Promise<AgentCapabilities> {
  const { protocolVersion, agentCapabilities = {} } = await agent.request('initialize', {
    protocolVersion: PROTOCOL_VERSION,
    clientCapabilities: {},
  });
  if (protocolVersion === PROTOCOL_VERSION) return agentCapabilities;
  throw new Error(`the ACP agent speaks version ${protocolVersion}, not ${PROTOCOL_VERSION}`);
}

/** The method, if any, by which this agent takes up a session in a new process. */
export function reopener(can: AgentCapabilities): 'session/resume' | 'session/load' | undefined {
  if (can.sessionCapabilities?.resume) return 'session/resume';
  return can.loadSession ? 'session/load' : undefined;
}

/** Takes up the saved session, or begins one. Returns its id. */
export async function openSession(
  agent: ClientContext,
  can: AgentCapabilities,
  saved: unknown,
  where: NewSessionRequest,
): Promise<string> {
  const method = reopener(can);
  if (!method || typeof saved !== 'string') {
    return (await agent.request('session/new', where)).sessionId;
  }
  try {
    await agent.request(method, { ...where, sessionId: saved });
    return saved;
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    const advice = 'it cannot take up this conversation, so carry on in a new context';
    throw new RequestError(error.code, `${advice}: ${error.message}`, error.data);
  }
}
