/**
 * Format 1 has the keys of format 2, less seats and inputs, and its task records say less. `readTask`
 * reads them as today's, so a migration rewrites only the few that need a seat.
 */
import { ACTIVE_STATES } from '../../machines/protocol/a2a.js';
import type { Seat } from '../records.js';
import { GroupCommit } from './group-commit.js';
import { type KeyReader, type Keyspace, missingRow, removeAll, under } from './keyspace.js';
import { keys, prefixes, scopes } from './layout.js';
import { reseat } from './seats.js';
import { findTasks } from './task-index.js';
import { mustReadTask, storedRow, writeRecord } from './task-rows.js';

/** By task id. A task that was under way gets its place from the time of its status. */
export function seatsOfFormat1(rows: KeyReader): Map<string, Seat> {
  const query = { states: ACTIVE_STATES, order: 'oldest', limit: Infinity } as const;
  return new Map(
    findTasks(rows, scopes.everyone, query).map(({ taskId }, index) => {
      const holds = mustReadTask(rows, taskId).record.state === 'TASK_STATE_WORKING' || undefined;
      return [taskId, { place: index + 1, holds }];
    }),
  );
}

/** One transaction, which may be repeated. The caller then raises the manifest's format. */
export function migrateFromFormat1(rows: Keyspace): Promise<void> {
  const seats = seatsOfFormat1(rows);
  return new GroupCommit(rows).run((writer) => {
    // Left by a migration that was cut short, and out of date if a format 1 server has run since.
    removeAll(writer, under(prefixes.seats));
    for (const [taskId, seat] of seats) {
      // As it is stored, so that format 1's own server can still read it until the manifest changes.
      const row = storedRow(writer, taskId);
      if (!row) throw missingRow(keys.task(taskId));
      const task = { ...row.record, seat };
      writeRecord(writer, { ...row, record: task });
      reseat(writer, undefined, task);
    }
  });
}
