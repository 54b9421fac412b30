import { type AgentExtension, STREAM_REPLAY_URI } from '../../machines/agent-card.js';
import type { Limits } from '../services.js';

/** The extensions that the runtime gives every agent, as its card declares them. */
export function builtInExtensions(_limits: Limits): AgentExtension[] {
  return [
    {
      uri: STREAM_REPLAY_URI,
      description: 'SubscribeToTask with Last-Event-ID sends exactly the events after that one',
    },
  ];
}
