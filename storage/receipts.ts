/** A receipt lives as long as its task, and then for a while as an orphan. */
import type { Transaction } from './group-commit.js';
import { EVERYONE, keys, prefixes, receiptName } from './layout.js';
import { lastSegment, mark, mustRead, read, under, write } from './rows.js';
import { type Commit, CommitRefused } from './store.js';

export function addReceipt(writer: Transaction, { task, receipt }: Commit): void {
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

/** `rows` are the keys of a task that is being dropped. */
export function orphanReceipts(
  writer: Transaction,
  taskId: string,
  rows: string[],
  droppedAt: number,
): void {
  const prefix = prefixes.receiptsOfTask(taskId);
  for (const name of rows.filter((key) => key.startsWith(prefix)).map(lastSegment)) {
    const { digest } = mustRead(writer, keys.receipt(name));
    write(writer, keys.receipt(name), { taskId, digest, droppedAt });
    mark(writer, keys.orphanReceipt(droppedAt, name));
    writer.counts.move(EVERYONE, undefined, 'orphanReceipts');
  }
}

function forgetOrphan(writer: Transaction, orphanKey: string): void {
  writer.remove(orphanKey);
  writer.remove(keys.receipt(lastSegment(orphanKey)));
  writer.counts.move(EVERYONE, 'orphanReceipts', undefined);
}

/** Forgets up to `limit` orphans, oldest first, and says how many that was. */
export function forgetOrphans(writer: Transaction, limit: number, droppedBy?: number): number {
  const range = { ...under(prefixes.orphanReceipts), limit };
  if (droppedBy !== undefined) range.to = keys.orphanReceipt(Math.max(0, droppedBy + 1), '');
  const orphans = Array.from(writer.keys(range));
  for (const orphan of orphans) forgetOrphan(writer, orphan);
  return orphans.length;
}
