import { isTerminal, type Json, stateName } from '../machines/a2a.js';
import type { NumberedEvent } from '../machines/task-log.js';
import { total } from './counts.js';
import { appendEvents, readEvents, readOutline } from './event-log.js';
import { GroupCommit, type Transaction } from './group-commit.js';
import type { Keyspace } from './keyspace.js';
import { EVERYONE, keys, receiptName, scopeName } from './layout.js';
import { addReceipt, forgetOrphans } from './receipts.js';
import { dropExcess, makeRoom } from './retention.js';
import { mustRead, read, write } from './rows.js';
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
} from './store.js';
import { countTasks, findTaskIds, listPrincipals, reindex } from './task-index.js';
import { owedTaskIds, oweEvents, readWebhooks, writeWebhooks } from './webhooks.js';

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

  commit(commit: Commit, retention: Retention): Promise<void> {
    const { task, carry } = commit;
    return this.#writes.run((writer) => {
      const stored = read(writer, keys.task(task.taskId));
      checkSuccession(stored, commit);
      if (!stored) {
        makeRoom(writer, task, retention);
        openSession(writer, task);
      }
      write(writer, keys.task(task.taskId), task);
      if (carry) write(writer, keys.carry(task.taskId), carry);
      appendEvents(writer, commit);
      addReceipt(writer, commit);
      reindex(writer, stored, task);
      oweEvents(writer, commit);
      updateSession(writer, commit);
    });
  }

  async task(taskId: string): Promise<TaskRecord | undefined> {
    return read(this.#keyspace, keys.task(taskId));
  }

  async events(taskId: string, range: EventRange): Promise<NumberedEvent[] | undefined> {
    return readEvents(this.#keyspace, taskId, range);
  }

  async outline(task: TaskRecord): Promise<NumberedEvent[] | undefined> {
    return readOutline(this.#keyspace, task);
  }

  async carry(taskId: string): Promise<Carry | undefined> {
    return read(this.#keyspace, keys.carry(taskId));
  }

  async listTasks(query: TaskQuery): Promise<TaskRecord[]> {
    const taskIds = findTaskIds(this.#keyspace, scopeName(query.scope), query);
    return taskIds.map((taskId) => mustRead(this.#keyspace, keys.task(taskId)));
  }

  async countTasks(filter: TaskFilter): Promise<number> {
    return countTasks(this.#keyspace, filter);
  }

  async receipt(principal: string, messageId: string): Promise<Receipt | undefined> {
    return read(this.#keyspace, keys.receipt(receiptName(principal, messageId)));
  }

  async webhooks(taskId: string): Promise<Webhook[]> {
    return readWebhooks(this.#keyspace, taskId);
  }

  changeWebhooks(
    taskId: string,
    change: (webhooks: Webhook[], task: TaskRecord) => Webhook[],
  ): Promise<boolean> {
    return this.#writes.run((writer) => {
      const task = read(writer, keys.task(taskId));
      if (task) writeWebhooks(writer, task, change(readWebhooks(writer, taskId), task));
      return task !== undefined;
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
    return listArtifacts(this.#keyspace, scopeName(session));
  }

  async sessionArtifact(
    session: SessionId,
    id: string,
  ): Promise<StoredArtifact | ArtifactFate | undefined> {
    return readArtifact(this.#keyspace, scopeName(session), id);
  }

  async payload(session: SessionId, id: string): Promise<Buffer | undefined> {
    return readPayload(this.#keyspace, scopeName(session), id);
  }

  expireSessionArtifacts(now: number): Promise<void> {
    return this.#inBatches((writer) => expireAnywhere(writer, now, CLEAN_UP_BATCH));
  }

  async countSessions(): Promise<number> {
    return total(this.#keyspace, EVERYONE, ['sessions']);
  }

  async principals(): Promise<string[]> {
    return listPrincipals(this.#keyspace);
  }

  clearSessions(): Promise<void> {
    return this.#writes.run(clearSessions);
  }

  trim(retention: Retention): Promise<void> {
    return this.#inBatches((writer) => dropExcess(writer, retention, CLEAN_UP_BATCH));
  }

  forgetReceipts(droppedBy: number): Promise<void> {
    return this.#inBatches((writer) => forgetOrphans(writer, CLEAN_UP_BATCH, droppedBy));
  }

  probe(): Promise<void> {
    return this.#writes.run((writer) => writer.put(keys.probe, ''));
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
