/** A task's webhooks share one row. While any of them is behind the log, the task is owed. */
import type { KeyReader } from './keyspace.js';
import { keys, prefixes } from './layout.js';
import { lastSegment, mark, read, under, write } from './rows.js';
import { type Commit, isOwed, type TaskRecord, type Webhook } from '../store.js';
import { shelve, staysPut, unshelve } from './task-index.js';
import type { Transaction } from './transaction.js';

export function readWebhooks(reader: KeyReader, taskId: string): Webhook[] {
  return read(reader, keys.webhooks(taskId)) ?? [];
}

export function owedTaskIds(reader: KeyReader): string[] {
  return Array.from(reader.keys(under(prefixes.owed)), lastSegment);
}

export function owesAny(task: TaskRecord, webhooks: Webhook[]): boolean {
  return webhooks.some((webhook) => isOwed(webhook, task));
}

/**
 * Takes a task and its webhooks from how they stood to how they stand, in every index. Says whether
 * the task is now owed.
 */
export function refile(
  writer: Transaction,
  stored: TaskRecord | undefined,
  storedWebhooks: Webhook[],
  task: TaskRecord,
  webhooks: Webhook[],
): boolean {
  const { taskId } = task;
  if (webhooks !== storedWebhooks) {
    if (webhooks.length > 0) write(writer, keys.webhooks(taskId), webhooks);
    else writer.remove(keys.webhooks(taskId));
  }
  const owed = stored !== undefined && owesAny(stored, storedWebhooks);
  const owes = owesAny(task, webhooks);
  if (owes && !owed) mark(writer, keys.owed(taskId));
  if (owed && !owes) writer.remove(keys.owed(taskId));
  if (stored && owes === owed && staysPut(stored, task)) return owes;
  if (stored) unshelve(writer, stored, owed);
  shelve(writer, task, owes);
  return owes;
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

export function webhooksAfter(webhooks: Webhook[], { task, events, webhook }: Commit): Webhook[] {
  return webhook ? withWebhook(webhooks, webhook, task.lastEvent - events.length) : webhooks;
}
