/** The model held against the disk after each write, and against the server once it is idle. */
import assert from 'node:assert/strict';
import { TASK_STATES } from '../../../machines/protocol/a2a.js';
import type { Store } from '../../../storage/store.js';
import { stateOf } from '../../support/rpc.js';
import { isActive, isPaused, isQueued, isTerminal, type Model, type ModelTask } from './model.js';
import { PRINCIPALS, STOP_GRACE_MS, turnOf, unusedPauseOf } from './model.js';
import { auditWebhooks, isAwaited, isOwed } from './webhooks.js';

/** Retention acts when a task is created and when the server starts, and at no other time. */
export type Occasion = 'creation' | 'start' | 'other';

const SWEEP_RETRY_MS = 1000;

const ownedBy = <T extends { principal: string }>(all: T[], name: string) =>
  all.filter(({ principal }) => principal === name);

export async function auditDisk(model: Model, store: Store, occasion: Occasion) {
  await auditTasks(model, store, occasion);
  await auditSessions(model, store, occasion);
}

async function auditTasks(model: Model, store: Store, occasion: Occasion) {
  const { maxTasks, maxTasksPerPrincipal } = model.limits;
  const isOver = (tasks: ModelTask[], { principal }: ModelTask) =>
    tasks.length > maxTasks || ownedBy(tasks, principal).length > maxTasksPerPrincipal;
  const records = await store.tasks.list({ states: TASK_STATES, order: 'oldest', limit: 1000 });
  const before = model.kept;
  for (const task of before) {
    const record = records.find(({ taskId }) => taskId === task.id);
    if (!record) {
      const mayGo = occasion !== 'other' && isTerminal(task) && isOver(before, task);
      assert(mayGo, `nothing acknowledged is lost: ${task.id} was ${task.state}`);
      assert(!isAwaited(task), `a task is kept until its webhooks have had all of it: ${task.id}`);
      task.droppedAt = model.now;
      task.droppedBy = model.writes;
      model.tally.add(`task dropped at ${occasion}`);
      continue;
    }
    const events = await store.tasks.events(task.id, { after: 0, through: record.lastEvent });
    assert.equal(stateOf({ status: record }), task.state);
    assert.equal(
      JSON.stringify(events!.map(({ event }) => event)),
      JSON.stringify(task.log.map(({ event }) => event)),
      `the disk holds exactly what was committed: ${task.id}`,
    );
    await auditWebhooks(model, store, task);
  }
  const { kept } = model;
  assert.equal(records.length, kept.length, 'the disk holds no task that was not committed');
  assert.equal(await store.tasks.count({ states: TASK_STATES }), kept.length);
  // Lower bounds leave unfinished tasks be, but admit no new one on top of them.
  const droppable = kept.filter((task) => isTerminal(task) && !isOwed(task));
  const bounded = { creation: kept.slice(-1), start: droppable, other: [] }[occasion];
  assert(!bounded.some((task) => isOver(kept, task)), `retention bounds hold at ${occasion}`);
}

async function auditSessions(model: Model, store: Store, occasion: Occasion) {
  const { maxTasks, maxSessions } = model.limits;
  const before = [...model.sessions.values()];
  const isIdle = (name: string) => model.kept.every((t) => t.session !== name || isTerminal(t));
  for (const [name, session] of model.sessions) {
    const history = await store.sessions.history(session);
    const isOver =
      before.length > maxTasks || ownedBy(before, session.principal).length > maxSessions;
    const isGone = history.length === 0 && session.turns.length > 0;
    // One write may drop it, and the next in the same transaction begin it again.
    const wasIdle = model.kept.every(
      (task) => task.session !== name || isTerminal(task) || task.log[0]!.write === model.writes,
    );
    if (isGone && occasion !== 'other' && isOver && wasIdle) {
      if (isIdle(name)) model.sessions.delete(name);
      model.tally.add(`session dropped at ${occasion}`);
      session.turns = [];
    }
    const { state } = await store.sessions.checkpoint(session);
    assert.deepEqual(
      { history, state: state.turns ?? [] },
      { history: session.turns, state: session.turns },
      `a session holds exactly its committed turns, in order: ${name}`,
    );
    if (model.sessions.has(name)) await auditQueue(model, store, name);
  }
  if (occasion === 'creation') auditNewSession(model, isIdle);
  if (occasion !== 'start') return;
  for (const principal of PRINCIPALS) {
    const held = [...model.sessions].filter(([, s]) => s.principal === principal && s.turns[0]);
    assert(held.length <= maxSessions || !held.some(([name]) => isIdle(name)), 'session bounds');
  }
}

async function auditQueue(model: Model, store: Store, name: string) {
  const line = model.kept
    .filter((task) => task.session === name && isActive(task))
    .sort((a, b) => turnOf(a).place - turnOf(b).place);
  const holder = line.findLast(({ state }) => state === 'working');
  const queue = line.filter((task) => task !== holder).map(({ id }) => id);
  const { state, ...stored } = await store.sessions.get(model.sessions.get(name)!);
  assert.deepEqual(
    [state, stored.holder, stored.queue],
    [holder ? 'running' : queue[0] ? 'waiting' : 'idle', holder?.id ?? null, queue],
    `a session's snapshot is stored with the task that changed it: ${name}`,
  );
}

/** Only a crash may keep the agent from hearing of a pause that will get no answer. */
function auditAbandonment(model: Model, task: ModelTask) {
  const pause = unusedPauseOf(task);
  if (!pause || task.storedBy !== model.boot) return;
  const last = turnOf(task);
  const mayHaveRun =
    last.boot !== model.boot && last.workingAt && (last !== pause || !last.endingStored);
  assert(pause.abandoned || mayHaveRun, `an unused pause is abandoned: ${pause.name}`);
}

/** An idle session with no turns is left out, since nothing shows whether it has been dropped. */
function auditNewSession(model: Model, isIdle: (name: string) => boolean) {
  const newest = model.kept.at(-1)!;
  const tasks = [...model.tasks.values()];
  if (tasks.some((task) => task !== newest && task.session === newest.session)) return;
  const held = [...model.sessions].flatMap(([name, s]) => (s.turns[0] || !isIdle(name) ? s : []));
  const { maxTasks, maxSessions } = model.limits;
  const fits = held.length <= maxTasks && ownedBy(held, newest.principal).length <= maxSessions;
  assert(fits, 'session bounds hold at creation');
}

/** With nothing left in flight, whatever still waits must have something to wait for. */
export function auditRest(model: Model, isAborted: (turn) => boolean) {
  const { turnTimeoutMs, pauseTimeoutMs } = model.limits;
  const { running } = model;
  for (const turn of running) {
    const isWanted = turn.cutAt === undefined;
    assert.equal(isAborted(turn), !isWanted, `a signal is aborted once its turn is cut off`);
    if (!isWanted) turn.surelyCutAt ??= model.now;
    else assert(!model.isPast(turn.startedAt, turnTimeoutMs), '--turn-timeout holds');
  }
  const inSlots = running.filter(({ surelyCutAt }) => !model.isPast(surelyCutAt, STOP_GRACE_MS));

  const keepsDeadlines =
    !model.stopping && !model.troubled && model.isPast(model.recoveredAt, SWEEP_RETRY_MS);
  for (const task of model.kept) {
    if (isTerminal(task)) auditAbandonment(model, task);
    if (isTerminal(task) || (task.writeFailed && model.troubled)) continue;
    if (model.stopping && model.keeps(task)) continue;
    if (isActive(task)) {
      const hasPlace =
        !model.hasSlotFor(task, inSlots) || inSlots.some((t) => t.task.session === task.session);
      const isLive = isQueued(task) ? hasPlace : running.includes(turnOf(task));
      assert(
        isLive && (turnOf(task).boot === model.boot || model.keeps(task)) && !task.writeFailed,
        `no task is left ${task.state} without a live turn or a place in a queue: ${task.id}`,
      );
    }
    if (isPaused(task) && keepsDeadlines) {
      assert(!model.isPast(task.storedAt, pauseTimeoutMs), `--pause-timeout holds: ${task.id}`);
    }
  }
}
