import type { Part, Task } from '../../machines/protocol/a2a.js';
import { roleAskedBy } from '../../machines/protocol/approvals.js';
import { type ErrorDetails, TroupeError } from '../../machines/protocol/errors.js';

/** An error about a task that was read. The task stays out of logs, as it may be large. */
abstract class TaskError extends TroupeError {
  readonly #task: Task;

  constructor(message: string, task: Task, details: ErrorDetails = {}) {
    const { id: taskId, contextId, status } = task;
    super(message, { ...details, taskId, contextId, state: status.state });
    this.#task = task;
  }

  get task(): Task {
    return this.#task;
  }

  /** The parts of the agent's status message. */
  get parts(): Part[] {
    return this.#task.status.message?.parts ?? [];
  }
}

/** The task waits for input or authorization. `continueTask` answers it. */
export class A2ATaskPausedError extends TaskError {
  /** The text of what the agent asks. */
  readonly question: string;
  /** Give it to `continueTask`, and the answer reaches no other question. */
  readonly questionId?: string;
  /** The role that it waits for. If there is one, the answer is not yours to give. */
  readonly role?: string;

  constructor(message: string, task: Task, details: ErrorDetails & { question: string }) {
    super(message, task, details);
    this.question = details.question;
    this.questionId = task.status.message?.messageId;
    this.role = roleAskedBy(task.status.message?.parts);
  }
}

/** The task failed, was rejected or was canceled. */
export class A2ARemoteTaskError extends TaskError {}

export interface Refusal {
  /** The `ErrorInfo` reason, such as `TASK_NOT_FOUND`, or the client's own. */
  reason: string;
  /** The HTTP status, if there was a response. */
  status?: number;
  /** The JSON-RPC error code, if there was one. */
  code?: number;
  retryAfterMs?: number;
}

/** The peer could not be reached, refused the request, or gave an answer that cannot be used. */
export class A2ATransportError extends TroupeError implements Refusal {
  readonly reason: string;
  readonly status?: number;
  readonly code?: number;
  readonly retryAfterMs?: number;

  constructor(message: string, details: ErrorDetails & Refusal) {
    super(message, details);
    this.reason = details.reason;
    this.status = details.status;
    this.code = details.code;
    this.retryAfterMs = details.retryAfterMs;
  }
}

/** The message may or may not have arrived, and is not sent again. See `messageId`. */
export class A2AAmbiguousSendError extends TroupeError {}

/** The wait ran out. The remote task was not canceled. */
export class A2ATaskTimeoutError extends TroupeError {}

/** The signal, `close()` or a throw in `onEvent` ended the wait. The task was not canceled. */
export class A2AAbortError extends TroupeError {}

/** The credential was refused, or is not of a kind that the agent takes. */
export class A2AAuthError extends TroupeError {}

/** The schema cannot be used with this agent, or the result does not fit it. */
export class A2AStructuredOutputError extends TroupeError {}
