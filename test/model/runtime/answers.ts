/** Which answers the model allows a call. */
import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';
import { isPaused, isTerminal, type Model, type ModelTask } from './model.js';
import { onTheWire, type View, viewOf } from './view.js';
import { isOwed } from './webhooks.js';

/** A client's fold of one task's events, kept across reconnects. */
export interface Reader {
  principal: string;
  taskId?: string;
  lastId?: number;
  view: View;
}

export interface Call {
  kind: 'send' | 'get' | 'list' | 'cancel' | 'subscribe' | 'replay' | 'resume' | 'hook';
  principal: string;
  taskId?: string;
  message?: any;
  /** It sets or removes the webhook with this id. */
  webhook?: string;
  reader?: Reader;
  /** The number of the last write before the call. Its answer may be no older. */
  since: number;
  /** Other work was in flight beside it, holding places that the disk does not show yet. */
  raced: boolean;
  /** Every refusal that was true at some moment of the call. */
  refusals: Set<string>;
  /** This copy of the message is the one that started a turn. */
  taken?: boolean;
  streaming?: boolean;
  hangUp: AbortController;
}

export function receiptOf(model: Model, { principal, message }: Call) {
  return message && model.receipt(principal, message.messageId);
}

/** Whether a bound is filled by what retention may not drop. */
function hasNoRoom(model: Model, { principal, message }: Call) {
  const { maxTasks, maxTasksPerPrincipal, maxSessions } = model.limits;
  const unfinished = model.kept.filter((task) => !isTerminal(task));
  const held = model.kept.filter((task) => !isTerminal(task) || isOwed(task));
  const isOwn = (task: ModelTask) => task.principal === principal;
  const contexts = new Set(
    [message, ...unfinished.filter(isOwn)].map(({ contextId }) => contextId),
  );
  return (
    held.length >= maxTasks ||
    held.filter(isOwn).length >= maxTasksPerPrincipal ||
    contexts.size > maxSessions
  );
}

/** The reasons for which the call may be refused as things stand. */
export function refusalsOf(model: Model, call: Call, open: Call[]): string[] {
  const { kind, principal, taskId, message, raced } = call;
  const receipt = receiptOf(model, call);
  const task = model.tasks.get(taskId ?? '');
  const isHidden = !!taskId && (task?.principal !== principal || task.droppedAt !== undefined);
  // Only a write can tell whether a dropped task's receipt has lapsed.
  const mayLapse = kind === 'send' && (receipt?.task ?? task)?.droppedAt !== undefined;
  // And a webhook's task may be dropped between the read and the write.
  const wentMeanwhile = task?.principal === principal && (task.droppedBy ?? 0) > call.since;
  const mayWrite = mayLapse || (kind === 'hook' && wentMeanwhile);
  const seen = isHidden ? undefined : task;
  const startsTurn = kind === 'resume' || (kind === 'send' && !receipt && !isHidden);
  const streams = open.filter(({ reader }) => reader);
  const waits = kind !== 'get' && kind !== 'list' && !isHidden;

  const holds = {
    TASK_NOT_FOUND: isHidden || receipt?.task.droppedAt !== undefined,
    DUPLICATE_MESSAGE_ID: receipt && receipt.text !== message.parts[0].text,
    TASK_NOT_CANCELABLE: kind === 'cancel' && seen && isTerminal(seen) && seen.state !== 'canceled',
    UNSUPPORTED_OPERATION:
      seen &&
      ((kind === 'subscribe' && isTerminal(seen)) ||
        (kind === 'send' && startsTurn && (raced || !isPaused(seen))) ||
        (kind === 'resume' && (raced || seen.state !== 'auth_required'))),
    LIMIT_REACHED:
      (call.reader && model.exceeds(model.limits.maxStreams, streams)) ||
      (startsTurn &&
        (raced ||
          model.exceeds(model.limits.maxPendingTasks, [...model.pending, call]) ||
          (!taskId && hasNoRoom(model, call)))),
    NOT_ACCEPTING_WORK:
      (waits && model.stopping) ||
      (((waits && (startsTurn || kind === 'hook')) || mayWrite) && model.troubled),
    STORAGE_FAILED: waits && kind !== 'hook' && model.troubled,
  };
  return Object.keys(holds).filter((reason) => holds[reason]);
}

export function checkRefusal(model: Model, call: Call, error: any) {
  const { reason } = error;
  if (!reason) throw error;
  // Once its reader has hung up, a stream no longer keeps its task from being dropped.
  if (reason === 'TASK_NOT_FOUND' && call.streaming && call.hangUp.signal.aborted) return;
  model.tally.add(`refused: ${reason}`);
  assert(call.refusals.has(reason), `${call.kind} had no ground to be refused: ${error.message}`);
  const losesSight = ['STORAGE_FAILED', 'TASK_NOT_FOUND'].includes(reason) || model.stopping;
  assert(!call.taken || losesSight, `a send that was refused left nothing behind: ${reason}`);
}

/** The task that an answer is about, which must be the caller's and the one that was meant. */
export function subjectOf(model: Model, call: Call, id: string): ModelTask {
  const task = model.tasks.get(id);
  assert(task, `nothing uncommitted is ever seen: task ${id}`);
  assert.equal(task.principal, call.principal, 'principals see only their own');
  if (call.taskId) assert.equal(id, call.taskId);
  if (call.message) {
    const text = call.message.parts[0].text;
    assert(
      task.turns.some((turn) => turn.text === text),
      `an accepted message is on disk, in the task that answers it: ${text}`,
    );
  }
  return task;
}

/** A task that a caller is shown was on disk, just so, at some moment of the call. */
export function checkTask(model: Model, call: Call, answer: any) {
  const { log } = subjectOf(model, call, answer.id);
  const view = viewOf(onTheWire(answer));
  const asked = answer.history.filter(({ role }) => role === 'ROLE_USER').map((m) => m.messageId);
  const receivedBy = (last: number) =>
    log.slice(0, last + 1).flatMap(({ event }) => event.received?.messageId ?? []);
  const index = log.findLastIndex(
    (entry, at) => isDeepStrictEqual(entry.view, view) && isDeepStrictEqual(receivedBy(at), asked),
  );
  assert(index >= 0, `nothing uncommitted is ever seen: ${JSON.stringify(answer)}`);
  assert((log[index + 1]?.write ?? Infinity) > call.since, `an answer is not stale: ${answer.id}`);
}
