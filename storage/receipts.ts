/** A receipt lives as long as its task, and then for a while as an orphan. */
import { recount } from './counts.js';
import type { KeyWriter } from './keyspace.js';
import { EVERYONE, keys, prefixes, receiptName } from './layout.js';
import { lastSegment, mark, mustRead, read, under, write } from './rows.js';
import { type Commit, CommitRefused } from './store.js';

export function addReceipt(writer: KeyWriter, { task, receipt }: Commit): void {
  if (!receipt) return;
  const name = receiptName(task.principal, receipt.messageId);
  const earlier = read(writer, keys.receipt(name));
  if (earlier) {
    if (earlier.droppedAt === undefined) {
      throw new CommitRefused(`the message already belongs to task ${earlier.taskId}`);
    }
    forgetOrphan(writer, keys.orphanReceipt(earlier.droppedAt, name));
  }
  write(writer, keys.receipt(name), { taskId: task.taskId, digest: receipt.digest });
  mark(writer, prefixes.receiptsOfTask(task.taskId) + name);
}

export function orphanReceipts(writer: KeyWriter, taskId: string, droppedAt: number): void {
  const names = Array.from(writer.keys(under(prefixes.receiptsOfTask(taskId))), lastSegment);
  for (const name of names) {
    write(writer, keys.receipt(name), { ...mustRead(writer, keys.receipt(name)), droppedAt });
    mark(writer, keys.orphanReceipt(droppedAt, name));
    recount(writer, EVERYONE, { to: 'orphanReceipts' });
  }
}

function forgetOrphan(writer: KeyWriter, orphanKey: string): void {
  writer.remove(orphanKey);
  writer.remove(keys.receipt(lastSegment(orphanKey)));
  recount(writer, EVERYONE, { from: 'orphanReceipts' });
}

/** Forgets up to `limit` orphans, oldest first, and says how many that was. */
export function forgetOrphans(writer: KeyWriter, limit: number, droppedBy?: number): number {
  const range = { ...under(prefixes.orphanReceipts), limit };
  if (droppedBy !== undefined) range.to = keys.orphanReceipt(Math.max(0, droppedBy + 1), '');
  const orphans = Array.from(writer.keys(range));
  for (const orphan of orphans) forgetOrphan(writer, orphan);
  return orphans.length;
}
