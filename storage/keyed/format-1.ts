/**
 * Format 1 has the keys of format 2, less seats and inputs, and its task records say less. `readTask`
 * reads them as today's, so a migration rewrites only the few that need a seat.
 */
import { ACTIVE_STATES } from '../../machines/protocol/a2a.js';
import { GroupCommit } from './group-commit.js';
import { type Keyspace, missingRow, removeAll, under } from './keyspace.js';
import { keys, prefixes, scopes } from './layout.js';
import { reseat } from './seats.js';
import { findTasks } from './task-index.js';
import { storedRow, writeRecord } from './task-rows.js';

/** One transaction, which may be repeated. The caller then raises the manifest's format. */
export function migrateFromFormat1(rows: Keyspace): Promise<void> {
  const query = { states: ACTIVE_STATES, order: 'oldest', limit: Infinity } as const;
  const unfinished = findTasks(rows, scopes.everyone, query);
  return new GroupCommit(rows).run((writer) => {
    // Left by a migration that was cut short, and out of date if a format 1 server has run since.
    removeAll(writer, under(prefixes.seats));
    for (const [index, { taskId }] of unfinished.entries()) {
      // As it is stored, so that format 1's own server can still read it until the manifest changes.
      const row = storedRow(writer, taskId);
      if (!row) throw missingRow(keys.task(taskId));
      const holds = row.record.state === 'TASK_STATE_WORKING' || undefined;
      const task = { ...row.record, seat: { place: index + 1, holds } };
      writeRecord(writer, { ...row, record: task });
      reseat(writer, undefined, task);
    }
  });
}
