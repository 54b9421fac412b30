import { hash } from 'node:crypto';
import { total } from '../counts.js';
import { EVERYONE, keys, prefixes, principalScope, type SessionRow } from '../layout.js';
import { mustRead } from '../rows.js';
import { deadlineOf, StoreDamaged } from '../store.js';
import { insist } from './check-tasks.js';
import type { Reading } from './reading.js';

async function checkContents(
  { store, snapshot }: Reading,
  name: string,
  row: SessionRow,
): Promise<void> {
  await store.checkpoint(row);
  await store.history(row);
  for (const artifact of await store.sessionArtifacts(row)) {
    const { id, bytes, sha256 } = artifact;
    const payload = await store.payload(row, id);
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
  const tallies = new Map([[EVERYONE, 0]]);
  for (const [name, key] of reading.every(keys.session)) {
    unseen.delete(name);
    await reading.about(`session ${name}`, async () => {
      const row = mustRead(snapshot, key);
      const { idleSince } = row;
      const scopes = [EVERYONE, principalScope(row)];
      for (const scope of scopes) tallies.set(scope, (tallies.get(scope) ?? 0) + 1);
      insist(
        busy.has(name) === (idleSince === undefined),
        'its record and its tasks disagree on whether it is idle',
      );
      insist(
        idleSince === undefined ||
          scopes.every(
            (scope) => snapshot.get(keys.idleSession(scope, idleSince, name)) !== undefined,
          ),
        'retention would never drop it',
      );
      await checkContents(reading, name, row);
    });
  }
  for (const name of unseen) {
    reading.onDamage(new StoreDamaged(`session ${name} has an unfinished task, but no record`));
  }
  for (const [scope, stored] of tallies) {
    await reading.about(`the sessions of ${scope === EVERYONE ? 'everyone' : scope}`, async () => {
      const counted = total(snapshot, scope, ['sessions']);
      insist(counted === stored, `${stored} are stored and ${counted} counted`);
    });
  }
  return tallies.get(EVERYONE) ?? 0;
}

/** A receipt has its task, or is listed to be forgotten. Says how many receipts there are. */
export async function checkReceipts(reading: Reading): Promise<number> {
  const { snapshot, store } = reading;
  let [receipts, orphans] = [0, 0];
  for (const [name, key] of reading.every(keys.receipt)) {
    receipts++;
    await reading.about(`receipt ${name}`, async () => {
      const { taskId, droppedAt } = mustRead(snapshot, key);
      if (droppedAt === undefined) {
        insist((await store.task(taskId)) !== undefined, `its task ${taskId} is missing`);
        const isKnown = snapshot.get(prefixes.receiptsOfTask(taskId) + name) !== undefined;
        return insist(isKnown, `it would outlive its task ${taskId}`);
      }
      orphans++;
      const isListed = snapshot.get(keys.orphanReceipt(droppedAt, name)) !== undefined;
      insist(isListed, 'it would never be forgotten');
    });
  }
  await reading.about('the receipts of dropped tasks', async () => {
    const counted = total(snapshot, EVERYONE, ['orphanReceipts']);
    insist(counted === orphans, `${orphans} are stored and ${counted} counted`);
  });
  return receipts;
}
