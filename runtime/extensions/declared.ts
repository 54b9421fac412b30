import { type AgentExtension, STREAM_REPLAY_URI } from '../../machines/protocol/agent-card.js';
import {
  ANSWERS_URI,
  APPROVER_URI,
  IDEMPOTENT_SEND_URI,
} from '../../machines/protocol/extensions.js';
import { OUTFITTER_URI } from '../../machines/protocol/lineage.js';
import type { Limits } from '../services/services.js';
import { structuredOutputCard } from './structured-output.js';

const IDEMPOTENT_SEND: AgentExtension = {
  uri: IDEMPOTENT_SEND_URI,
  description:
    'A message that is sent again with the same id gets its first task, and runs nothing',
};

/** The extensions that the runtime gives every agent, as its card declares them. */
export function builtInExtensions({ maxSchemaBytes, dedupe }: Limits): AgentExtension[] {
  return [
    {
      uri: STREAM_REPLAY_URI,
      description: 'SubscribeToTask with Last-Event-ID sends exactly the events after that one',
    },
    structuredOutputCard(maxSchemaBytes),
    { uri: OUTFITTER_URI, description: "Keeps a task's ticket run, lineage and evidence" },
    { uri: ANSWERS_URI, description: 'An answer that names its question reaches no other' },
    {
      uri: APPROVER_URI,
      description: "A question may be for a role, and not for the task's caller",
    },
    ...(dedupe ? [IDEMPOTENT_SEND] : []),
  ];
}
