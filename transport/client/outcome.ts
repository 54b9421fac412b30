/** What a caller is given: events while the call runs, then its result or its error. */
import {
  isPaused,
  type Json,
  type Message,
  stateName,
  type StreamResponse,
  type Task,
  textOf,
} from '../../machines/protocol/a2a.js';
import { roleAskedBy } from '../../machines/protocol/approvals.js';
import { chunkText } from '../../machines/client-reply.js';
import type { TaskView } from '../../machines/client-view.js';
import { A2ARemoteTaskError, A2ATaskPausedError } from './errors.js';
import type { CallEvent, Result } from './remote.js';
import { structuredData } from './structured.js';

export function callEventOf(response: StreamResponse): CallEvent {
  if ('message' in response) {
    const { taskId, contextId, parts } = response.message;
    return { type: 'message', taskId, contextId, text: textOf(parts), parts, response };
  }
  if ('task' in response) {
    const { id: taskId, contextId, status } = response.task;
    return { type: 'task', taskId, contextId, state: status.state, text: '', parts: [], response };
  }
  if ('statusUpdate' in response) {
    const { taskId, contextId, status } = response.statusUpdate;
    const { state, message: { parts = [] } = {} } = status;
    return { type: 'status', taskId, contextId, state, text: textOf(parts), parts, response };
  }
  const {
    taskId,
    contextId,
    artifact,
    append = false,
    lastChunk = false,
  } = response.artifactUpdate;
  const { artifactId, name, parts } = artifact;
  const piece = { artifactId, name, append, lastChunk, text: chunkText(parts), parts };
  return { type: 'artifact', taskId, contextId, ...piece, response };
}

/** Where an agent that makes no artifacts leaves its answer. */
export function lastWordOf({ status, history }: Task): Message | undefined {
  const last = history?.at(-1);
  return status.message ?? (last?.role === 'ROLE_AGENT' ? last : undefined);
}

function dataOf({ artifacts, parts }: Pick<Result, 'artifacts' | 'parts'>): Json | undefined {
  try {
    return structuredData(artifacts) as Json;
  } catch {
    return parts.find((part) => part.data !== undefined)?.data;
  }
}

const LONGEST_REASON = 2000;

function errorOf(
  task: Task,
  messageId: string | undefined,
  redact: (text: string) => string,
): Error {
  const { state } = task.status;
  const words = redact(textOf(lastWordOf(task)?.parts ?? []));
  const reason = words && `: ${words.slice(0, LONGEST_REASON)}`;
  if (!isPaused(state)) {
    const verb = state === 'TASK_STATE_FAILED' ? 'failed' : `was ${stateName(state)}`;
    return new A2ARemoteTaskError(`task ${task.id} ${verb}${reason}`, task, { messageId });
  }
  const role = roleAskedBy(task.status.message?.parts);
  const own = state === 'TASK_STATE_AUTH_REQUIRED' ? 'authorization' : 'input';
  const need = role === undefined ? own : `someone with the role ${role}`;
  const details = { messageId, question: words };
  return new A2ATaskPausedError(`task ${task.id} waits for ${need}${reason}`, task, details);
}

/** Throws unless the task has completed or the agent has replied. */
export function resultOf(
  { task, reply }: TaskView,
  messageId: string | undefined,
  redact: (text: string) => string,
): Result {
  if (task && !reply && task.status.state !== 'TASK_STATE_COMPLETED') {
    throw errorOf(task, messageId, redact);
  }
  const artifacts = task?.artifacts ?? [];
  const said = (reply ?? (task && lastWordOf(task)))?.parts ?? [];
  const parts = artifacts.length > 0 && !reply ? artifacts.flatMap((one) => one.parts) : said;
  const written = artifacts.map((one) => chunkText(one.parts)).filter(Boolean);
  return {
    text: written.length > 0 && !reply ? written.join('\n') : textOf(said),
    data: dataOf({ artifacts, parts }),
    parts,
    artifacts,
    taskId: task?.id ?? reply?.taskId,
    contextId: task?.contextId || reply?.contextId,
    messageId,
    state: 'TASK_STATE_COMPLETED',
    task,
    message: reply,
  };
}
