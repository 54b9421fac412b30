/** What an erasure is about, and what it would remove. */
import { ACTIVE_STATES, PAUSED_STATES } from '../../machines/protocol/a2a.js';
import { TASK_STATES, type TaskState } from '../../machines/protocol/a2a.js';
import { invalidParams } from '../../machines/protocol/protocol-error.js';
import type { Erased, SessionId } from '../../storage/records.js';
import type { StoreReader } from '../../storage/store.js';

export const UNFINISHED: TaskState[] = [...ACTIVE_STATES, ...PAUSED_STATES];

/** A principal, or with `contextId` one of its contexts, or with `taskId` one of its tasks. */
export interface ErasureTarget {
  principal: string;
  contextId?: string;
  taskId?: string;
}

export interface ErasurePlan extends Erased {
  /** Those of the tasks that would be canceled first. */
  unfinished: number;
  /** A single task's context, if that stays for other tasks and keeps state, history or artifacts. */
  keptContextId?: string;
}

/** A misspelt or empty id must not widen what goes. */
export function targetOf(given: Partial<Record<keyof ErasureTarget, unknown>>): ErasureTarget {
  const { principal, contextId, taskId, ...others } = given ?? {};
  const [unknown] = Object.keys(others);
  if (unknown !== undefined) throw invalidParams(unknown, 'is not principal, contextId or taskId');
  const idOf = (field: string, id: unknown): string => {
    if (typeof id === 'string' && id !== '') return id;
    throw invalidParams(field, 'must be some text');
  };
  return {
    principal: idOf('principal', principal),
    contextId: contextId === undefined ? undefined : idOf('contextId', contextId),
    taskId: taskId === undefined ? undefined : idOf('taskId', taskId),
  };
}

async function keepsSomething({ sessions }: StoreReader, session: SessionId): Promise<boolean> {
  const { state, historyBytes } = await sessions.checkpoint(session);
  if (historyBytes > 0 || Object.keys(state).length > 0) return true;
  return (await sessions.artifacts(session)).length > 0;
}

/** A single task takes its session along if that has no other. */
export async function planErasure(
  store: StoreReader,
  { taskId, ...scope }: ErasureTarget,
): Promise<ErasurePlan> {
  if (taskId === undefined) {
    return {
      tasks: await store.tasks.count({ scope, states: TASK_STATES }),
      unfinished: await store.tasks.count({ scope, states: UNFINISHED }),
      sessions: await store.sessions.count(scope),
    };
  }
  const task = await store.tasks.get(taskId);
  if (
    task?.principal !== scope.principal ||
    (scope.contextId ?? task.contextId) !== task.contextId
  ) {
    return { tasks: 0, unfinished: 0, sessions: 0 };
  }
  const unfinished = UNFINISHED.includes(task.state) ? 1 : 0;
  const session = { principal: task.principal, contextId: task.contextId };
  if ((await store.tasks.count({ scope: session, states: TASK_STATES })) === 1) {
    return { tasks: 1, unfinished, sessions: await store.sessions.count(session) };
  }
  const keptContextId = (await keepsSomething(store, session)) ? task.contextId : undefined;
  return { tasks: 1, unfinished, sessions: 0, keptContextId };
}
