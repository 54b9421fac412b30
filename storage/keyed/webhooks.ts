/** A task's webhooks share one row. While any of them is behind the log, the task is owed. */
import { isOwed, type TaskRecord, type Webhook, type WebhookTarget } from '../records.js';
import { type KeyReader, type KeyWriter, lastSegment, read, under, write } from './keyspace.js';
import { keys, prefixes } from './layout.js';

export function readWebhooks(reader: KeyReader, taskId: string): Webhook[] {
  return read(reader, keys.webhooks(taskId)) ?? [];
}

export function writeWebhooks(writer: KeyWriter, taskId: string, webhooks: Webhook[]): void {
  if (webhooks.length > 0) write(writer, keys.webhooks(taskId), webhooks);
  else writer.remove(keys.webhooks(taskId));
}

export function owedTaskIds(reader: KeyReader): string[] {
  return Array.from(reader.keys(under(prefixes.owed)), lastSegment);
}

export function owesAny(task: TaskRecord, webhooks: Webhook[]): boolean {
  return webhooks.some((webhook) => isOwed(webhook, task));
}

/** Adds a webhook that starts after this event, or replaces one and keeps its place in the log. */
export function withWebhook(webhooks: Webhook[], target: WebhookTarget, after: number): Webhook[] {
  const index = webhooks.findIndex(({ id }) => id === target.id);
  const earlier = webhooks[index];
  if (!earlier) return [...webhooks, { ...target, delivered: after }];
  return webhooks.with(index, { ...target, delivered: earlier.delivered });
}
