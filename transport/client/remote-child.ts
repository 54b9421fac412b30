/** What a remote task means to its parent, however the parent follows it. */
import { isPaused, type JsonObject, type Part, type Task } from '../../machines/protocol/a2a.js';
import { roleAskedBy } from '../../machines/protocol/approvals.js';
import { messageOf } from '../../machines/protocol/errors.js';
import { APPROVER_URI } from '../../machines/protocol/extensions.js';
import type { Turn } from '../../runtime/agent.js';
import { asksForApproval } from '../../runtime/agents/subagents/approval.js';
import {
  type Outcome,
  type Pause,
  readable,
  resultOf,
  UnknownOutcome,
} from '../../runtime/agents/subagents/subagent.js';
import { onBehalfOf } from '../../runtime/extensions/on-behalf.js';
import { A2AAmbiguousSendError, A2ARemoteTaskError, A2AStructuredOutputError } from './errors.js';
import type { CallEvent, Remote, Result } from './remote.js';

/** For each of the two waits in a cancel, which must both fit the runtime's five seconds. */
export const CANCEL_WAIT_MS = 2000;

export type Handle = { taskId: string; contextId: string; schema?: JsonObject };

const askedBy = ({ status }: Task): Part[] =>
  status.message?.parts ?? [{ text: 'It needs an answer.' }];

export function pauseOf(task: Task, schema?: JsonObject): Pause {
  const parts = askedBy(task);
  const handle: Handle = { taskId: task.id, contextId: task.contextId, schema };
  if (task.status.state === 'TASK_STATE_AUTH_REQUIRED')
    return { kind: 'authorization', parts, handle };
  return { kind: asksForApproval(parts) ? 'approval' : 'question', parts, handle };
}

export function outcomeOf({ text, data = null, parts }: Result, schema?: JsonObject): Outcome {
  if (schema) return { kind: 'result', value: data };
  const others = parts.filter((part) => part.text === undefined);
  // The client's text has the chunks of an artifact joined.
  return resultOf(others.length < parts.length ? [{ text }, ...others] : others);
}

/** Someone else may have answered, and a yes must never reach a request that came after. */
export function stillAsks(task: Task, pause: Pause): boolean {
  return isPaused(task.status.state) && readable(askedBy(task)) === readable(pause.parts);
}

export function progressIn(event: CallEvent): string | undefined {
  const role = event.type === 'status' ? roleAskedBy(event.parts) : undefined;
  if (role !== undefined) return `Waiting for someone with the role ${role} at its own server.`;
  const isProgress = event.type === 'status' && event.state === 'TASK_STATE_WORKING';
  return (isProgress && event.text) || undefined;
}

export class RemoteChild {
  readonly name: string;
  readonly remote: Remote;
  /** 0 is for ever. */
  readonly taskTimeoutMs: number;

  constructor(name: string, remote: Remote, taskTimeoutMs: number) {
    this.name = name;
    this.remote = remote;
    this.taskTimeoutMs = taskTimeoutMs;
  }

  /** For the message that starts its task. Only a peer that has approvers is told for whom that is. */
  async metadataFrom(turn: Turn, signal: AbortSignal): Promise<JsonObject | undefined> {
    const { capabilities } = await this.remote.getCard({ signal });
    const hasApprovers = capabilities.extensions?.some(({ uri }) => uri === APPROVER_URI);
    return hasApprovers ? onBehalfOf(turn) : undefined;
  }

  /** Leaves no task running with nobody to take its result, or says that it may have. */
  async failure(error: unknown, taskId: string | undefined): Promise<unknown> {
    if (error instanceof A2ARemoteTaskError || error instanceof A2AStructuredOutputError)
      return error;
    const canceled = taskId !== undefined && (await this.cancel(taskId));
    if (error instanceof A2AAmbiguousSendError || (taskId !== undefined && !canceled)) {
      const which = taskId === undefined ? '' : ` (task ${taskId})`;
      const problem = `what became of the work of ${this.name}${which} is unknown`;
      return new UnknownOutcome(`${problem}: ${messageOf(error)}`, { cause: error });
    }
    if (!canceled) return error;
    // The client's words are from before the cancel.
    const reason = messageOf(error).replace(/; task \S+ was \w+ and is not canceled/, '');
    return new Error(`${reason}; task ${taskId} was canceled, perhaps half done`, { cause: error });
  }

  cancel(taskId: string): Promise<boolean> {
    return this.remote.cancelTask(taskId, { timeoutMs: CANCEL_WAIT_MS }).then(
      ({ status }) => status.state === 'TASK_STATE_CANCELED',
      () => false,
    );
  }
}
