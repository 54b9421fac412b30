import { type AgentExtension, STREAM_REPLAY_URI } from '../../machines/protocol/agent-card.js';
import { OUTFITTER_URI } from '../../machines/protocol/lineage.js';
import type { Limits } from '../services/services.js';
import { structuredOutputCard } from './structured-output.js';

/** The extensions that the runtime gives every agent, as its card declares them. */
export function builtInExtensions({ maxSchemaBytes }: Limits): AgentExtension[] {
  return [
    {
      uri: STREAM_REPLAY_URI,
      description: 'SubscribeToTask with Last-Event-ID sends exactly the events after that one',
    },
    structuredOutputCard(maxSchemaBytes),
    { uri: OUTFITTER_URI, description: "Keeps a task's ticket run, lineage and evidence" },
  ];
}
