import type { JsonObject } from '../../machines/protocol/a2a.js';
import type { AgentInterface } from '../../machines/protocol/agent-card.js';
import type { TraceContext } from '../services/tracing.js';

/** Who a credential says that its holder is. It holds no secret, so it may be stored. */
export interface Identity {
  principal: string;
  roles: string[];
  /** What the identity provider says of them: a JWT's payload, or what an `auth` function gave. */
  claims: JsonObject;
  /** Their own budget, in place of the server's default. */
  tokensPerDay?: number;
}

/** Someone of whom only the name is known. */
export const identityOf = (principal: string): Identity => ({ principal, roles: [], claims: {} });

/** Who asks, and how, as the binding has established. */
export interface Caller extends Identity {
  /** Who acts in that principal's name, if it is someone else, such as an operator. */
  actor?: string;
  /** The extension URIs in the request's `A2A-Extensions`. */
  extensions: string[];
  /** Aborted when the caller has gone. That ends its waiting, never its task. */
  signal: AbortSignal;
  /** The interface that the request came by, as the card advertises it. */
  via?: AgentInterface;
  /** Set when the caller speaks an older A2A, so that its webhooks can too. */
  dialect?: '0.3';
  trace?: TraceContext;
}
