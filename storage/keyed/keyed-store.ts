import { isTerminal, type Json, stateName } from '../../machines/protocol/a2a.js';
import type { NumberedEvent } from '../../machines/task-log.js';
import { readEvents, readOutline } from './event-log.js';
import { GroupCommit } from './group-commit.js';
import type { Keyspace } from './keyspace.js';
import { keys, receiptName, scopeOf, scopes, sessionName } from './layout.js';
import { addReceipt, forgetOrphans, readReceipt } from './receipts.js';
import { dropExcess, makeRoom } from './retention.js';
import { read } from './rows.js';
import { expireAnywhere, listArtifacts, readArtifact, readPayload } from './session-artifacts.js';
import {
  clearSessions,
  openSession,
  readCheckpoint,
  readHistory,
  updateSession,
} from './sessions.js';
import {
  type ArtifactFate,
  type Carry,
  type Checkpoint,
  type Commit,
  CommitRefused,
  type EventRange,
  type Receipt,
  type Retention,
  type SessionId,
  type Store,
  type StoredArtifact,
  type TaskFilter,
  type TaskQuery,
  type TaskRecord,
  type Webhook,
} from '../store.js';
import { total } from './summaries.js';
import { countTasks, findTaskIds, listPrincipals, principalScopes } from './task-index.js';
import { findLog, mustReadTask, readTask, spreadOut, writeTask } from './task-rows.js';
import type { Transaction } from './transaction.js';
import { owedTaskIds, readWebhooks, refile, webhooksAfter } from './webhooks.js';

/** Clean-up goes in transactions of this many things, so that other commits get in between. */
const CLEAN_UP_BATCH = 1000;

function checkSuccession(stored: TaskRecord | undefined, { task, events }: Commit): void {
  if (stored && isTerminal(stored.state)) {
    throw new CommitRefused(`task ${task.taskId} is ${stateName(stored.state)} for good`);
  }
  const [revision, expected] = [stored?.lastEvent ?? 0, task.lastEvent - events.length];
  if (revision !== expected) {
    throw new CommitRefused(`task ${task.taskId} is at revision ${revision}, not ${expected}`);
  }
}

/** The `Store` on an ordered keyspace. Memory and LMDB share all of it. */
export class KeyedStore implements Store {
  readonly #keyspace: Keyspace;
  readonly #writes: GroupCommit;
  readonly #afterClose?: () => void;

  constructor(keyspace: Keyspace, afterClose?: () => void) {
    this.#keyspace = keyspace;
    this.#writes = new GroupCommit(keyspace);
    this.#afterClose = afterClose;
  }

  commit(commit: Commit, retention: Retention): Promise<boolean> {
    const { task } = commit;
    return this.#writes.run((writer) => {
      const stored = readTask(writer, task.taskId);
      checkSuccession(stored?.record, commit);
      const session = sessionName(task);
      if (!stored) {
        makeRoom(writer, task.principal, session, retention);
        openSession(writer, session, task);
      }
      writeTask(writer, stored, commit, addReceipt(writer, commit));
      const before = stored && !stored.short ? readWebhooks(writer, task.taskId) : [];
      const isOwed = refile(writer, stored?.record, before, task, webhooksAfter(before, commit));
      updateSession(writer, session, commit);
      return isOwed;
    });
  }

  async task(taskId: string): Promise<TaskRecord | undefined> {
    return readTask(this.#keyspace, taskId)?.record;
  }

  async events(taskId: string, range: EventRange): Promise<NumberedEvent[] | undefined> {
    const log = findLog(this.#keyspace, taskId);
    return log && readEvents(this.#keyspace, log, range);
  }

  async outline({ taskId, lastStatus }: TaskRecord): Promise<NumberedEvent[] | undefined> {
    const log = findLog(this.#keyspace, taskId);
    return log && readOutline(this.#keyspace, log, lastStatus);
  }

  async carry(taskId: string): Promise<Carry | undefined> {
    return read(this.#keyspace, keys.carry(taskId));
  }

  async listTasks(query: TaskQuery): Promise<TaskRecord[]> {
    const taskIds = findTaskIds(this.#keyspace, scopeOf(query.scope), query);
    return taskIds.map((taskId) => mustReadTask(this.#keyspace, taskId).record);
  }

  async countTasks(filter: TaskFilter): Promise<number> {
    return countTasks(this.#keyspace, filter);
  }

  async receipt(principal: string, messageId: string): Promise<Receipt | undefined> {
    return readReceipt(this.#keyspace, receiptName(principal, messageId));
  }

  async webhooks(taskId: string): Promise<Webhook[]> {
    return readWebhooks(this.#keyspace, taskId);
  }

  changeWebhooks(
    taskId: string,
    change: (webhooks: Webhook[], task: TaskRecord) => Webhook[],
  ): Promise<boolean> {
    return this.#writes.run((writer) => {
      const row = readTask(writer, taskId);
      if (!row) return false;
      const [{ record }, before] = [row, readWebhooks(writer, taskId)];
      spreadOut(writer, row);
      refile(writer, record, before, record, change(before, record));
      return true;
    });
  }

  async owedTasks(): Promise<string[]> {
    return owedTaskIds(this.#keyspace);
  }

  async checkpoint(session: SessionId): Promise<Checkpoint> {
    return readCheckpoint(this.#keyspace, session);
  }

  async history(session: SessionId, last?: number): Promise<Json[]> {
    return readHistory(this.#keyspace, session, last);
  }

  async sessionArtifacts(session: SessionId): Promise<StoredArtifact[]> {
    return listArtifacts(this.#keyspace, sessionName(session));
  }

  async sessionArtifact(
    session: SessionId,
    id: string,
  ): Promise<StoredArtifact | ArtifactFate | undefined> {
    return readArtifact(this.#keyspace, sessionName(session), id);
  }

  async payload(session: SessionId, id: string): Promise<Buffer | undefined> {
    return readPayload(this.#keyspace, sessionName(session), id);
  }

  expireSessionArtifacts(now: number): Promise<void> {
    return this.#inBatches((writer) => expireAnywhere(writer, now, CLEAN_UP_BATCH));
  }

  async countSessions(): Promise<number> {
    return total(this.#keyspace, scopes.everyone, ['sessions']);
  }

  async principals(): Promise<string[]> {
    return listPrincipals(this.#keyspace);
  }

  clearSessions(): Promise<void> {
    return this.#writes.run(clearSessions);
  }

  async trim(retention: Retention): Promise<void> {
    let left = [...principalScopes(this.#keyspace), scopes.everyone];
    while (left.length > 0) {
      left = await this.#writes.run((writer) =>
        dropExcess(writer, left, retention, CLEAN_UP_BATCH),
      );
    }
  }

  forgetReceipts(droppedBy: number): Promise<void> {
    return this.#inBatches((writer) => forgetOrphans(writer, CLEAN_UP_BATCH, droppedBy));
  }

  probe(padding = ''): Promise<void> {
    return this.#writes.run((writer) => writer.put(keys.probe, padding));
  }

  async close(): Promise<void> {
    try {
      await this.#writes.settled();
      await this.#keyspace.close();
    } finally {
      this.#afterClose?.();
    }
  }

  async #inBatches(cleanUp: (writer: Transaction) => number): Promise<void> {
    while ((await this.#writes.run(cleanUp)) === CLEAN_UP_BATCH);
  }
}
