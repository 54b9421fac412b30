/** Each case leaves every checksum right, as a fault in Troupe itself would. */
import { expect, test } from 'vitest';
import { GroupCommit } from '../../storage/keyed/group-commit.js';
import { receiptName, sessionName } from '../../storage/names.js';
import { keys, placeOf, prefixes, scopes } from '../../storage/keyed/layout.js';
import { LmdbKeyspace } from '../../storage/lmdb/keyspace.js';
import { mustRead, write } from '../../storage/keyed/keyspace.js';
import { mustReadTask } from '../../storage/keyed/task-rows.js';
import { verifyState } from '../../storage/lmdb/tools/verify.js';
import { copyDirectory, ODD_CONTEXT, writeEveryKind } from '../fixtures/every-kind.js';
import { newStateDir } from '../support/files.js';

const principal = 'user:alice';
const [SHELF, ODD, BUSY] = ['shelf', ODD_CONTEXT, 'busy'].map((contextId) =>
  sessionName({ principal, contextId }),
) as [string, string, string];

const change = (writer, key, fields) =>
  write(writer, key, { ...mustRead<any>(writer, key), ...fields });
const replace = (writer, key, before, after) =>
  writer.put(key, writer.get(key).replace(before, after));

test('verify names each way in which records can disagree', async () => {
  const sound = newStateDir();
  const { tasks, artifacts } = await writeEveryKind(sound);
  const [{ id }, short] = [tasks.streamed, tasks.kept.id];
  const { everyone } = scopes;
  const indexed = (writer, shelf) => everyone + shelf + placeOf(mustReadTask(writer, id).record);
  const summary = (writer, session) => writer.summaries.edit(scopes.session(session));
  const receipt = receiptName(principal, 'streamed');
  const faults: [string, (writer) => unknown][] = [
    [`task ${id}: the stored record`, (w) => w.remove(keys.milestones(id, 1))],
    [
      'disagree on its status',
      (w) => replace(w, keys.task(id), /"lastStatus":\d+/, '"lastStatus":1'),
    ],
    [`its task ${id} is missing`, (w) => w.remove(keys.task(id))],
    [`receipt/${receipt} is missing`, (w) => w.remove(keys.receipt(receipt))],
    ['names another task', (w) => change(w, keys.receipt(receipt), { taskId: tasks.kept.id })],
    ['would outlive its task', (w) => w.remove(prefixes.receiptsOfTask(id) + receipt)],
    ['would outlive its task', (w) => replace(w, keys.task(short), /\[".*"\]\]\n/, '[]]\n')],
    ['would be forgotten before its task', (w) => w.put(keys.orphanReceipt(1, receipt), '')],
    ['everyone/completed/ does not list it', (w) => w.remove(indexed(w, 'completed/'))],
    ['listed', (w) => w.put(indexed(w, 'failed/'), '')],
    ['the index everyone/: ', (w) => w.put(indexed(w, 'failed/'), '')],
    ['stored and 9 counted', (w) => (w.summaries.edit(everyone).counts['failed/'] = 9)],
    ['retention would never drop it', (w) => w.remove(w.first(prefixes.idleSessions(everyone)))],
    ['list of owed tasks disagree', (w) => w.remove(keys.owed(tasks.owed.id))],
    ['task ghost is owed', (w) => w.put(keys.owed('ghost'), '')],
    [`session ${ODD}: the stored record`, (w) => w.remove(keys.historyItem(ODD, 1))],
    ['has an unfinished task, but no record', (w) => delete summary(w, BUSY).session],
    ['the queues: ', (w) => write(w, keys.seat(BUSY, 999), { taskId: 'ghost' })],
    ['gives it another seat', (w) => change(w, w.first(prefixes.seats), { taskId: id })],
    ['input is missing', (w) => w.remove(keys.input(tasks.submitted.id))],
    ['whether it is idle', (w) => (summary(w, BUSY).session.idleSince = 1)],
    ['stored and 99 counted', (w) => (w.summaries.edit(everyone).counts.sessions = 99)],
    [
      'does not match its hash',
      (w) => write(w, keys.payloadPiece(SHELF, artifacts.note, 0), btoa('a vote')),
    ],
    [
      'would never expire',
      (w) => change(w, keys.artifact(SHELF, artifacts.note), { expiresAt: 1 }),
    ],
    ['the receipts of dropped tasks', (w) => w.remove(w.first(prefixes.orphanReceipts))],
  ];
  expect(await verifyState(sound)).toMatchObject({ sound: true, problems: [] });
  for (const [complaint, fault] of faults) {
    const directory = copyDirectory(sound, newStateDir());
    const keyspace = await LmdbKeyspace.open(directory);
    await new GroupCommit(keyspace).run(fault);
    await keyspace.close();
    const verdict = await verifyState(directory);
    expect(verdict.problems.join('\n')).toContain(complaint);
    expect(verdict.sound).toBe(false);
  }
});
