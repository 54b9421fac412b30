/** What each entry of an export does to the rows of a store that began empty. */
import { sessionName } from '../names.js';
import type { ArtifactEntry, Entry, LogEntry, ReceiptEntry } from '../tools/entries.js';
import type { SessionEntry } from '../tools/entries.js';
import { mark, write } from './keyspace.js';
import { keys, prefixes, scopes } from './layout.js';
import { orphanReceipts } from './receipts.js';
import { reseat } from './seats.js';
import { changeArtifacts } from './session-artifacts.js';
import { listAsIdle, ownersOf } from './sessions.js';
import { appendSteps, putCallback, resetAlarm } from './steps.js';
import { refile } from './task-index.js';
import { readTask, writeRecord, writeTask } from './task-rows.js';
import type { Transaction } from './transaction.js';
import { addUsage } from './usage.js';
import { owesAny, writeWebhooks } from './webhooks.js';

function putTask(writer: Transaction, entry: LogEntry): void {
  const { record: task, events, stepLog: steps, input, carry, webhooks } = entry;
  const commit = { task, events, steps, input, carry, webhook: webhooks[0] };
  writeTask(writer, undefined, commit, []);
  appendSteps(writer, commit);
  if (webhooks.length > 0) writeWebhooks(writer, task.taskId, webhooks);
  refile(writer, undefined, { task, isOwed: owesAny(task, webhooks) });
  reseat(writer, undefined, task);
  resetAlarm(writer, undefined, task);
}

function putSession(writer: Transaction, entry: SessionEntry): void {
  const { principal, contextId, epoch, state, history, historyBytes, goneArtifacts } = entry;
  const session = sessionName(entry);
  const hasState = Object.keys(state).length > 0;
  const kept = history.length + entry.artifacts + goneArtifacts.length;
  writer.summaries.edit(scopes.session(session)).session = {
    principal,
    contextId,
    epoch: epoch || undefined,
    historyLength: history.length,
    historyBytes,
    hasArtifacts: entry.artifacts > 0 || undefined,
    hasCheckpoint: hasState || kept > 0 || undefined,
  };
  for (const scope of ownersOf(entry)) writer.summaries.add(scope, 'sessions', 1);
  if (entry.idleSince !== undefined) listAsIdle(writer, session, entry.idleSince);
  if (hasState) write(writer, keys.sessionState(session), state);
  history.forEach((item, index) => write(writer, keys.historyItem(session, index), item));
  for (const { id, fate } of goneArtifacts) write(writer, keys.artifactFate(session, id), fate);
}

function putArtifact(writer: Transaction, entry: ArtifactEntry): void {
  const written = [{ artifact: entry.artifact, payload: Buffer.from(entry.base64, 'base64') }];
  changeArtifacts(writer, sessionName(entry), { written, released: [] });
}

function putReceipt(writer: Transaction, { name, taskId, digest, droppedAt }: ReceiptEntry): void {
  write(writer, keys.receipt(name), { taskId, digest });
  if (droppedAt !== undefined) return orphanReceipts(writer, [name], droppedAt, Infinity);
  const row = readTask(writer, taskId);
  if (!row?.short) return mark(writer, prefixes.receiptsOfTask(taskId) + name);
  row.short.receipts.push(name);
  writeRecord(writer, row);
}

export function putEntry(writer: Transaction, entry: Entry): void {
  switch (entry.type) {
    case 'log':
      return putTask(writer, entry);
    case 'callback': {
      const { hash, taskId, step, name } = entry;
      return putCallback(writer, hash, { taskId, step, name });
    }
    case 'session':
      return putSession(writer, entry);
    case 'artifact':
      return putArtifact(writer, entry);
    case 'receipt':
      return putReceipt(writer, entry);
    case 'usage':
      return addUsage(writer, [entry.usage]);
  }
}
