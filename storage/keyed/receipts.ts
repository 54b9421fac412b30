/** A receipt lives as long as its task, and then for a while as an orphan. */
import { type KeyReader, lastSegment, mark, read, write } from './keyspace.js';
import { keys, prefixes, scopes } from './layout.js';
import { receiptsIn } from '../names.js';
import type { Commit, Receipt } from '../records.js';
import type { Transaction } from './transaction.js';

export function readReceipt(reader: KeyReader, name: string): Receipt | undefined {
  const receipt = read(reader, keys.receipt(name));
  return receipt && { ...receipt, isOrphan: reader.get(keys.task(receipt.taskId)) === undefined };
}

/** Returns their names. */
export function addReceipts(writer: Transaction, commit: Commit): string[] {
  return receiptsIn(commit).map(([name, digest]) => {
    write(writer, keys.receipt(name), { taskId: commit.task.taskId, digest });
    return name;
  });
}

/** The receipts themselves lie all over the file, so they are only listed, and not touched. */
export function orphanReceipts(
  writer: Transaction,
  names: string[],
  now: number,
  max: number,
): void {
  for (const name of names) {
    mark(writer, keys.orphanReceipt(now, name));
    writer.summaries.add(scopes.everyone, 'orphanReceipts', 1);
  }
  const orphans = writer.summaries.total(scopes.everyone, ['orphanReceipts']);
  forgetOrphans(writer, orphans - max);
}

/** Forgets up to `limit` orphans, oldest first, and says how many that was. */
export function forgetOrphans(writer: Transaction, limit: number, droppedBy?: number): number {
  const end = droppedBy === undefined ? '~' : keys.orphanReceipt(Math.max(0, droppedBy + 1), '');
  let forgotten = 0;
  for (; forgotten < limit; forgotten++) {
    const orphan = writer.first(prefixes.orphanReceipts);
    if (orphan === undefined || orphan >= end) break;
    writer.remove(orphan);
    writer.remove(keys.receipt(lastSegment(orphan)));
    writer.summaries.add(scopes.everyone, 'orphanReceipts', -1);
  }
  return forgotten;
}
