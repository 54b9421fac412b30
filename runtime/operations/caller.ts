import type { AgentInterface } from '../../machines/protocol/agent-card.js';
import type { TraceContext } from '../services/tracing.js';

/** Who asks, as the binding has established. */
export interface Caller {
  principal: string;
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
