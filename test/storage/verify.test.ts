/** Each case leaves every checksum right, as a fault in Troupe itself would. */
import { expect, test } from 'vitest';
import { EVERYONE, keys, prefixes, receiptName, scopeName } from '../../storage/layout.js';
import { LmdbKeyspace } from '../../storage/lmdb.js';
import { droppableKeys } from '../../storage/retention.js';
import { mustRead, write } from '../../storage/rows.js';
import { verifyState } from '../../storage/tools/verify.js';
import { copyDirectory, ODD_CONTEXT, writeEveryKind } from '../fixtures/every-kind.js';
import { newStateDir } from '../support/files.js';

const principal = 'user:alice';
const [SHELF, ODD, BUSY] = ['shelf', ODD_CONTEXT, 'busy'].map((contextId) =>
  scopeName({ principal, contextId }),
) as [string, string, string];

const change = (writer, key, fields) =>
  write(writer, key, { ...mustRead<any>(writer, key), ...fields });

test('verify names each way in which records can disagree', async () => {
  const sound = newStateDir();
  const { tasks, artifacts } = await writeEveryKind(sound);
  const { id } = tasks.streamed;
  const record = (writer) => mustRead(writer, keys.task(id));
  const indexed = (writer, state) => keys.taskIndex(EVERYONE, state, record(writer));
  const receipt = receiptName(principal, 'streamed');
  const faults: [string, (writer) => unknown][] = [
    [`task ${id}: the stored record`, (w) => w.remove(keys.milestones(id, 1))],
    ['disagree on its status', (w) => change(w, keys.task(id), { lastStatus: 1 })],
    [`its task ${id} is missing`, (w) => w.remove(keys.task(id))],
    [`receipt/${receipt} is missing`, (w) => w.remove(keys.receipt(receipt))],
    ['names another task', (w) => change(w, keys.receipt(receipt), { taskId: tasks.kept.id })],
    ['would outlive its task', (w) => w.remove(prefixes.receiptsOfTask(id) + receipt)],
    ['the index of all tasks', (w) => w.remove(indexed(w, 'TASK_STATE_COMPLETED'))],
    ['in the wrong place', (w) => w.put(indexed(w, 'TASK_STATE_FAILED'), '')],
    ['listed and 9 counted', (w) => change(w, keys.counts(EVERYONE), { TASK_STATE_FAILED: 9 })],
    ['retention would never drop it', (w) => w.remove(droppableKeys(record(w))[0])],
    ['list of owed tasks disagree', (w) => w.remove(keys.owed(tasks.owed.id))],
    ['task ghost is owed', (w) => w.put(keys.owed('ghost'), '')],
    [`session ${ODD}: the stored record`, (w) => w.remove(keys.historyItem(ODD, 1))],
    ['has an unfinished task, but no record', (w) => w.remove(keys.session(BUSY))],
    ['whether it is idle', (w) => change(w, keys.session(BUSY), { idleSince: 1 })],
    ['stored and 99 counted', (w) => change(w, keys.counts(EVERYONE), { sessions: 99 })],
    [
      'does not match its hash',
      (w) => write(w, keys.payloadPiece(SHELF, artifacts.note, 0), btoa('a vote')),
    ],
    [
      'would never expire',
      (w) => change(w, keys.artifact(SHELF, artifacts.note), { expiresAt: 1 }),
    ],
    [
      'would never be forgotten',
      (w) => change(w, keys.receipt(receiptName(principal, 'dropped')), { droppedAt: 1 }),
    ],
  ];
  expect(await verifyState(sound)).toMatchObject({ sound: true, problems: [] });
  for (const [complaint, fault] of faults) {
    const directory = copyDirectory(sound, newStateDir());
    const keyspace = await LmdbKeyspace.open(directory);
    await keyspace.transact(fault);
    await keyspace.close();
    const verdict = await verifyState(directory);
    expect(verdict.problems.join('\n')).toContain(complaint);
    expect(verdict.sound).toBe(false);
  }
});
