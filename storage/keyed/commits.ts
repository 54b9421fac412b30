/** What a change to a task or to its webhooks does to every row that it concerns. */
import { receiptsIn, sessionName } from '../names.js';
import type { Bounds, Commit, TaskRecord, Webhook } from '../records.js';
import { duplicateOf, staleness } from '../refusals.js';
import type { Refusal } from '../store.js';
import { scopes } from './layout.js';
import { addReceipts, readReceipt } from './receipts.js';
import { type Keeper, makeRoom } from './retention.js';
import { reseat } from './seats.js';
import { openSession, updateSession } from './sessions.js';
import { appendSteps, resetAlarm } from './steps.js';
import { refile } from './task-index.js';
import { readTask, spreadOut, writeTask } from './task-rows.js';
import type { Transaction } from './transaction.js';
import { addUsage } from './usage.js';
import { owesAny, readWebhooks, withWebhook, writeWebhooks } from './webhooks.js';

/** Thrown, so that whatever the commit had already changed is undone. */
export class Refused extends Error {
  readonly refusal: Refusal;

  constructor(refusal: Refusal) {
    super(refusal.reason);
    this.refusal = refusal;
  }
}

/** How someone else has got there first, if anyone has. */
function rivalOf(
  writer: Transaction,
  stored: TaskRecord | undefined,
  commit: Commit,
): Refusal | undefined {
  const { session } = writer.summaries.of(scopes.session(sessionName(commit.task)));
  const [earlier] = receiptsIn(commit).flatMap(([name]) => readReceipt(writer, name) ?? []);
  if (earlier) return duplicateOf(earlier.taskId);
  return staleness(commit, stored, session && (session.epoch ?? 0));
}

/** Says whether the task is now owed to a webhook. */
export function applyCommit(
  writer: Transaction,
  commit: Commit,
  bounds: Bounds,
  keeper: Keeper,
): boolean {
  const { task, events, webhook } = commit;
  const stored = readTask(writer, task.taskId);
  const rival = rivalOf(writer, stored?.record, commit);
  if (rival) throw new Refused(rival);
  if (!stored) {
    const full = makeRoom(writer, task, bounds, keeper);
    if (full) throw new Refused(full);
    openSession(writer, commit);
  }
  writeTask(writer, stored, commit, addReceipts(writer, commit));
  appendSteps(writer, commit);
  addUsage(writer, commit.spent);

  const before = stored && !stored.short ? readWebhooks(writer, task.taskId) : [];
  const after = webhook ? withWebhook(before, webhook, task.lastEvent - events.length) : before;
  if (webhook) writeWebhooks(writer, task.taskId, after);
  const isOwed = owesAny(task, after);
  const was = stored && { task: stored.record, isOwed: owesAny(stored.record, before) };
  refile(writer, was, { task, isOwed });
  reseat(writer, stored?.record, task);
  resetAlarm(writer, stored?.record, task);
  updateSession(writer, commit, keeper.now());
  return isOwed;
}

/** Says whether the task is there. */
export function changeWebhooks(
  writer: Transaction,
  taskId: string,
  change: (webhooks: Webhook[], lastEvent: number) => Webhook[],
): boolean {
  const row = readTask(writer, taskId);
  if (!row) return false;
  const task = row.record;
  const before = readWebhooks(writer, taskId);
  const after = change(before, task.lastEvent);
  spreadOut(writer, row);
  writeWebhooks(writer, taskId, after);
  refile(writer, { task, isOwed: owesAny(task, before) }, { task, isOwed: owesAny(task, after) });
  return true;
}
