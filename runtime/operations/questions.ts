/** An answer may name the question that it is for, so that a late one cannot answer the next. */
import { isPaused, type Message, stateName } from '../../machines/protocol/a2a.js';
import { propertyOf } from '../../machines/protocol/errors.js';
import { ANSWERS_URI } from '../../machines/protocol/extensions.js';
import { invalidParams, ProtocolError } from '../../machines/protocol/protocol-error.js';
import type { TaskRecord } from '../../storage/records.js';
import type { Store } from '../../storage/store.js';
import { eventsOf } from './reading.js';

/** The id of the agent's message that this one says it answers. */
export function questionNamedBy({ metadata, taskId }: Message): string | undefined {
  const named = metadata?.[ANSWERS_URI];
  if (named === undefined) return undefined;
  const messageId = propertyOf(named, 'messageId');
  if (typeof messageId === 'string' && taskId !== undefined) return messageId;
  const field = `message.metadata.${ANSWERS_URI}.messageId`;
  throw invalidParams(field, "must be the id of the agent's question, and message.taskId its task");
}

export function questionChanged({ taskId, state }: TaskRecord): ProtocolError {
  const now = isPaused(state) ? 'now asks another' : `is ${stateName(state)}`;
  const message = `the question has changed: task ${taskId} ${now}, and did not get this answer`;
  return new ProtocolError('QUESTION_CHANGED', message, { taskId });
}

/** The number of the event that asked this question. Refuses unless the task still waits on it. */
export async function eventThatAsked(
  store: Store,
  record: TaskRecord,
  messageId: string,
): Promise<number> {
  const { taskId, state, lastStatus } = record;
  const [last] = await eventsOf(store, taskId, { after: lastStatus - 1, through: lastStatus });
  const asked = last && 'status' in last.event ? last.event.status.message : undefined;
  if (isPaused(state) && asked?.messageId === messageId) return lastStatus;
  throw questionChanged(record);
}
