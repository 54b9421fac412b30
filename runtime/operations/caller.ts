import type { AgentInterface } from '../../machines/protocol/agent-card.js';
import type { CallerFacts } from '../../storage/records.js';
import type { Release } from '../memory/bytes-in-flight.js';
import type { TraceContext } from '../services/tracing.js';

/** How a binding bounds what it holds for a caller. */
export interface Meter {
  /** The request is on disk. */
  taken(): void;
  roomToRead(bytes: number): Promise<Release>;
}

/** Who a credential says that its holder is. */
export interface Identity extends CallerFacts {
  principal: string;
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
  meter?: Meter;
}
