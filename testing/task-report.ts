import { chunkText } from '../machines/client-reply.js';
import { type Json, type JsonObject, stateName, textOf } from '../machines/protocol/a2a.js';
import type { Task, TaskState } from '../machines/protocol/a2a.js';
import { taskNotFound } from '../machines/protocol/protocol-error.js';
import { type StepView, stepViewsOf } from '../machines/step-view.js';
import { readTask } from '../runtime/operations/reading.js';
import type { Store } from '../storage/store.js';

type NameOf<State> = State extends `TASK_STATE_${infer Name}` ? Lowercase<Name> : never;

/** A task at one moment, with what its caller never sees. */
export interface TaskReport {
  id: string;
  contextId: string;
  state: NameOf<TaskState>;
  /** The text of its status: its question, what it waits for, or why it failed. */
  status: string;
  /** The text of its artifacts, each on a line of its own. */
  text: string;
  /** The first data part among them. */
  data?: Json;
  steps: StepView[];
  /** As the session's last finished turn left it. */
  session: { state: JsonObject; history: Json[] };
  /** As `getTask` gives it. */
  task: Task;
}

const reports = new WeakSet<object>();

export const isReport = (value: unknown): value is TaskReport =>
  typeof value === 'object' && value !== null && reports.has(value);

export async function reportOn(store: Store, id: string): Promise<TaskReport> {
  const record = await store.tasks.get(id);
  if (!record) throw taskNotFound(id);
  const task = await readTask(store, record);
  const { artifacts = [], status } = task;
  const texts = artifacts.map(({ parts }) => chunkText(parts));
  const report: TaskReport = {
    id,
    contextId: record.contextId,
    state: stateName(status.state) as TaskReport['state'],
    status: textOf(status.message?.parts ?? []),
    text: texts.filter(Boolean).join('\n'),
    data: artifacts.flatMap(({ parts }) => parts).find(({ data }) => data !== undefined)?.data,
    steps: stepViewsOf(record, await store.tasks.steps(id)),
    session: {
      state: (await store.sessions.checkpoint(record)).state,
      history: await store.sessions.history(record),
    },
    task,
  };
  reports.add(report);
  return report;
}
