import { hash } from 'node:crypto';
import { keys, prefixes, scopes, type SessionRow } from '../../keyed/layout.js';
import { lastSegment, mustRead, under } from '../../keyed/keyspace.js';
import { idleKeys, ownersOf } from '../../keyed/sessions.js';
import { deadlineOf } from '../../records.js';
import { StoreDamaged } from '../../store.js';
import { total } from '../../keyed/summaries.js';
import { readTask } from '../../keyed/task-rows.js';
import { insist } from './check-tasks.js';
import type { Reading } from './reading.js';

async function checkContents(
  { store, snapshot }: Reading,
  name: string,
  row: SessionRow,
): Promise<void> {
  await store.sessions.checkpoint(row);
  await store.sessions.history(row);
  for (const artifact of await store.sessions.artifacts(row)) {
    const { id, bytes, sha256 } = artifact;
    const payload = await store.sessions.payload(row, id);
    insist(
      payload?.length === bytes && hash('sha256', payload) === sha256,
      `the payload of artifact ${id} does not match its hash`,
    );
    const deadline = deadlineOf(artifact);
    insist(
      deadline === Infinity ||
        snapshot.get(keys.artifactDeadline(deadline, name, id)) !== undefined,
      `artifact ${id} would never expire`,
    );
  }
}

/** `busy` names the sessions that have an unfinished task. Says how many sessions there are. */
export async function checkSessions(reading: Reading, busy: Set<string>): Promise<number> {
  const { snapshot } = reading;
  const unseen = new Set(busy);
  const tallies = new Map([[scopes.everyone, 0]]);
  for await (const [name, row] of reading.sessions()) {
    unseen.delete(name);
    for (const scope of ownersOf(row)) tallies.set(scope, (tallies.get(scope) ?? 0) + 1);
    await reading.about(`session ${name}`, async () => {
      insist(
        busy.has(name) === (row.idleSince === undefined),
        'its record and its tasks disagree on whether it is idle',
      );
      insist(
        idleKeys(name, row).every((key) => snapshot.get(key) !== undefined),
        'retention would never drop it',
      );
      await checkContents(reading, name, row);
    });
  }
  for (const name of unseen) {
    reading.onDamage(new StoreDamaged(`session ${name} has an unfinished task, but no record`));
  }
  for (const [scope, stored] of tallies) {
    await reading.about(`the sessions of ${scope}`, async () => {
      const counted = total(snapshot, scope, ['sessions']);
      insist(counted === stored, `${stored} are stored and ${counted} counted`);
    });
  }
  return tallies.get(scopes.everyone) ?? 0;
}

/** A receipt has its task, or is listed to be forgotten. Says how many receipts there are. */
export async function checkReceipts(reading: Reading): Promise<number> {
  const { snapshot, onDamage } = reading;
  const listed = Array.from(snapshot.keys(under(prefixes.orphanReceipts), onDamage), lastSegment);
  const orphans = new Set(listed);
  let receipts = 0;
  for (const [name, key] of reading.every(keys.receipt)) {
    receipts++;
    await reading.about(`receipt ${name}`, async () => {
      const { taskId } = mustRead(snapshot, key);
      const task = readTask(snapshot, taskId);
      if (!task) return insist(orphans.has(name), `its task ${taskId} is missing`);
      insist(!orphans.has(name), `it would be forgotten before its task ${taskId}`);
      const isKnown =
        task.short?.receipts.includes(name) ??
        snapshot.get(prefixes.receiptsOfTask(taskId) + name) !== undefined;
      insist(isKnown, `it would outlive its task ${taskId}`);
    });
  }
  await reading.about('the receipts of dropped tasks', async () => {
    const counted = total(snapshot, scopes.everyone, ['orphanReceipts']);
    insist(counted === listed.length, `${listed.length} are stored and ${counted} counted`);
  });
  return receipts;
}
