import { EventEmitter } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { isOwed, NEVER, type Webhook } from '../records.js';
import { ALONE, type News, type Outbox, type Sessions, type Store } from '../store.js';
import type { Tasks } from '../store.js';
import { applyCommit, changeWebhooks, Refused } from './commits.js';
import { readEvents, readOutline } from './event-log.js';
import { GroupCommit } from './group-commit.js';
import { type Keyspace, read } from './keyspace.js';
import { callbackName, receiptName, sessionName } from '../names.js';
import { keys, scopeOf } from './layout.js';
import { readReceipt } from './receipts.js';
import { type Keeper } from './retention.js';
import { readSnapshot, takeOver } from './seats.js';
import { listArtifacts, readArtifact, readPayload } from './session-artifacts.js';
import { clearSessions, readCheckpoint, readHistory } from './sessions.js';
import { readSteps } from './steps.js';
import { readSummary, total } from './summaries.js';
import { countTasks, findTasks, listPrincipals } from './task-index.js';
import { findLog, mustReadTask, readTask } from './task-rows.js';
import { type Reserve, type UpkeepParts, upkeepOf } from './upkeep.js';
import { addUsage, findUsage } from './usage.js';
import { owedTaskIds, readWebhooks, withWebhook } from './webhooks.js';

export interface KeyedOptions {
  now?: () => number;
  reserve?: Reserve;
  afterClose?: () => void;
}

interface Parts extends UpkeepParts {
  news: EventEmitter<News>;
}

function tasksOf({ rows, writes, news, keeper }: Parts): Tasks {
  return {
    async commit(commit, bounds) {
      let owes: boolean;
      try {
        owes = await writes.run((writer) => applyCommit(writer, commit, bounds, keeper));
      } catch (error) {
        if (error instanceof Refused) return error.refusal;
        throw error;
      }
      const { taskId, wakeAt = NEVER } = commit.task;
      news.emit('changed', taskId, commit.events.length === 0);
      if (owes) news.emit('owed', taskId);
      if (wakeAt < NEVER) news.emit('due', wakeAt);
      return undefined;
    },
    get: async (taskId) => readTask(rows, taskId)?.record,
    async events(taskId, range) {
      const log = findLog(rows, taskId);
      return log && readEvents(rows, log, range);
    },
    async outline({ taskId, lastStatus }) {
      const log = findLog(rows, taskId);
      return log && readOutline(rows, log, lastStatus);
    },
    input: async (taskId) => read(rows, keys.input(taskId)),
    steps: async (taskId) => readSteps(rows, taskId),
    callback: async (token) => read(rows, keys.callback(callbackName(token))),
    carry: async (taskId) => read(rows, keys.carry(taskId)),
    list: async (query) =>
      findTasks(rows, scopeOf(query.scope), query).map(
        ({ taskId }) => mustReadTask(rows, taskId).record,
      ),
    count: async (filter) => countTasks(rows, filter),
    receipt: async (principal, messageId) => readReceipt(rows, receiptName(principal, messageId)),
    principals: async () => listPrincipals(rows),
  };
}

function sessionsOf({ rows, writes }: Parts): Sessions {
  return {
    get: async (session) => readSnapshot(rows, session),
    checkpoint: async (session) => readCheckpoint(rows, session),
    history: async (session, last) => readHistory(rows, session, last),
    artifacts: async (session) => listArtifacts(rows, sessionName(session)),
    artifact: async (session, id) => readArtifact(rows, sessionName(session), id),
    payload: async (session, id) => readPayload(rows, sessionName(session), id),
    async count(scope) {
      if (scope?.contextId === undefined) return total(rows, scopeOf(scope), ['sessions']);
      return readSummary(rows, scopeOf(scope)).session ? 1 : 0;
    },
    takeOver: () => writes.run(takeOver),
    release: () => {},
    clear: () => writes.run(clearSessions),
  };
}

function outboxOf({ rows, writes }: Parts): Outbox {
  const change = (
    taskId: string,
    how: (all: Webhook[], lastEvent: number) => Webhook[],
  ): Promise<boolean> => writes.run((writer) => changeWebhooks(writer, taskId, how));
  return {
    webhooks: async (taskId) => readWebhooks(rows, taskId),
    owed: async () => owedTaskIds(rows),
    put: (taskId, target) => change(taskId, (all, last) => withWebhook(all, target, last)),
    remove: (taskId, webhookId) =>
      change(taskId, (all) => all.filter(({ id }) => id !== webhookId)),
    async take(taskId, webhookId) {
      const task = readTask(rows, taskId)?.record;
      return task && readWebhooks(rows, taskId).find((w) => w.id === webhookId && isOwed(w, task));
    },
    advance: (taskId, from, to) =>
      change(taskId, (all) => all.map((one) => (isDeepStrictEqual(one, from) ? to : one))),
  };
}

/** The `Store` on an ordered keyspace. Memory and LMDB share all of it. */
export function keyedStore(
  rows: Keyspace,
  { now = Date.now, reserve, afterClose }: KeyedOptions = {},
): Store {
  const news = new EventEmitter<News>();
  const keeper: Keeper = { pins: new Map(), now, onDamage: (one) => news.emit('damage', one) };
  const writes = new GroupCommit(rows, ({ forgotten }) => {
    for (const session of forgotten) news.emit('forgot', session);
  });
  const parts = { rows, writes, news, keeper, reserve };
  return {
    tasks: tasksOf(parts),
    sessions: sessionsOf(parts),
    outbox: outboxOf(parts),
    usage: {
      list: async (query) => findUsage(rows, query),
      add: (usage) => writes.run((writer) => addUsage(writer, [usage])),
    },
    upkeep: upkeepOf(parts),
    replicas: ALONE,
    news,
    async close() {
      try {
        await parts.writes.settled();
        await rows.close();
      } finally {
        afterClose?.();
      }
    },
  };
}
