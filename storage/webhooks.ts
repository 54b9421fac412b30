/** A task's webhooks share one row. While any of them is behind the log, the task is owed. */
import { isTerminal } from '../machines/a2a.js';
import type { KeyReader, KeyWriter } from './keyspace.js';
import { keys, prefixes } from './layout.js';
import { droppableKeys } from './retention.js';
import { lastSegment, mark, read, under, write } from './rows.js';
import { type Commit, isOwed, type TaskRecord, type Webhook } from './store.js';

export function readWebhooks(reader: KeyReader, taskId: string): Webhook[] {
  return read(reader, keys.webhooks(taskId)) ?? [];
}

export function owedTaskIds(reader: KeyReader): string[] {
  return Array.from(reader.keys(under(prefixes.owed)), lastSegment);
}

/** A finished task is in one of two indexes: it is owed, or retention may drop it. */
function file(writer: KeyWriter, task: TaskRecord, webhooks: Webhook[]): void {
  const owed = [keys.owed(task.taskId)];
  const droppable = isTerminal(task.state) ? droppableKeys(task) : [];
  const [due, outdated] = webhooks.some((webhook) => isOwed(webhook, task))
    ? [owed, droppable]
    : [droppable, owed];
  for (const key of outdated) writer.remove(key);
  for (const key of due) mark(writer, key);
}

export function writeWebhooks(writer: KeyWriter, task: TaskRecord, webhooks: Webhook[]): void {
  if (webhooks.length > 0) write(writer, keys.webhooks(task.taskId), webhooks);
  else writer.remove(keys.webhooks(task.taskId));
  file(writer, task, webhooks);
}

/** Adds a webhook that starts after this event, or replaces one and keeps its place in the log. */
export function withWebhook(
  webhooks: Webhook[],
  target: NonNullable<Commit['webhook']>,
  after: number,
): Webhook[] {
  const index = webhooks.findIndex(({ id }) => id === target.id);
  const earlier = webhooks[index];
  if (!earlier) return [...webhooks, { ...target, delivered: after }];
  return webhooks.with(index, { ...target, delivered: earlier.delivered });
}

/** Takes in a commit's own webhook, and notes that its events are owed to all. */
export function oweEvents(writer: KeyWriter, { task, events, webhook }: Commit): void {
  const webhooks = readWebhooks(writer, task.taskId);
  if (webhook) {
    writeWebhooks(writer, task, withWebhook(webhooks, webhook, task.lastEvent - events.length));
  } else if (webhooks.length > 0) {
    file(writer, task, webhooks);
  } else if (isTerminal(task.state)) {
    for (const key of droppableKeys(task)) mark(writer, key);
  }
}
