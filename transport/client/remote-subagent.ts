import { isPaused, type JsonObject, type Part, type Task } from '../../machines/protocol/a2a.js';
import { messageOf, TroupeError } from '../../machines/protocol/errors.js';
import type { Turn } from '../../runtime/agent.js';
import type { RemoteProfile } from '../../runtime/agents/profile/profile.js';
import { asksForApproval } from '../../runtime/agents/subagents/approval.js';
import {
  type Outcome,
  type Pause,
  readable,
  resultOf,
  type Subagent,
  UnknownOutcome,
} from '../../runtime/agents/subagents/subagent.js';
import type { Secrets } from '../../runtime/services/secrets.js';
import { connect } from './connect.js';
import {
  A2AAmbiguousSendError,
  A2ARemoteTaskError,
  A2AStructuredOutputError,
  A2ATaskPausedError,
} from './errors.js';
import type { ConnectOptions } from './options.js';
import type { CallEvent, Remote, Result, WatchOptions } from './remote.js';
import { referenceTo } from '../auth/credential.js';
import { duration } from '../../runtime/option-kinds.js';

/** For each of the two waits in a cancel, which must both fit the runtime's five seconds. */
const CANCEL_WAIT_MS = 2000;

type Handle = { taskId: string; contextId: string; schema?: JsonObject };

type Call = (options: WatchOptions<JsonObject | undefined>) => Promise<Result>;

const askedBy = ({ status }: Task): Part[] =>
  status.message?.parts ?? [{ text: 'It needs an answer.' }];

function pauseOf(task: Task, schema?: JsonObject): Pause {
  const parts = askedBy(task);
  const handle: Handle = { taskId: task.id, contextId: task.contextId, schema };
  if (task.status.state === 'TASK_STATE_AUTH_REQUIRED')
    return { kind: 'authorization', parts, handle };
  return { kind: asksForApproval(parts) ? 'approval' : 'question', parts, handle };
}

function outcomeOf({ text, data = null, parts }: Result, schema?: JsonObject): Outcome {
  if (schema) return { kind: 'result', value: data };
  const others = parts.filter((part) => part.text === undefined);
  // The client's text has the chunks of an artifact joined.
  return resultOf(others.length < parts.length ? [{ text }, ...others] : others);
}

class RemoteSubagent implements Subagent {
  readonly name: string;
  readonly description: string;
  readonly #remote: Remote;

  constructor(name: string, description: string, remote: Remote) {
    this.name = name;
    this.description = description;
    this.#remote = remote;
  }

  async delegate(turn: Turn, text: string, schema?: JsonObject): Promise<Outcome> {
    // On its own, so that a cancel which comes this early stops the message from being sent.
    await this.#remote.getCard({ signal: turn.signal });
    return this.#follow(turn, { schema }, (options) =>
      this.#remote.invoke(text, { ...options, parent: turn }),
    );
  }

  answer(turn: Turn, pause: Pause, text: string): Promise<Outcome> {
    const handle = pause.handle as Handle;
    const { taskId, contextId } = handle;
    return this.#follow(turn, handle, async (options) => {
      const task = await this.#remote.getTask(taskId, { signal: options.signal });
      // Someone else may have answered, and a yes must never reach a request that came after.
      const stillAsks =
        isPaused(task.status.state) && readable(askedBy(task)) === readable(pause.parts);
      return stillAsks
        ? this.#remote.continueTask(taskId, text || 'Carry on.', { ...options, contextId })
        : this.#remote.watchTask(taskId, options);
    });
  }

  async abandon({ handle }: Pause): Promise<void> {
    await this.#cancel((handle as Handle).taskId);
  }

  close(): Promise<void> {
    return this.#remote.close();
  }

  async #follow(turn: Turn, { taskId, schema }: Partial<Handle>, call: Call): Promise<Outcome> {
    turn.signal.throwIfAborted();
    const stop = new AbortController();
    // A task can be canceled only by its id, so a cancel waits a moment for the first answer.
    const onAbort = (): void => {
      if (taskId) stop.abort();
      else setTimeout(() => stop.abort(), CANCEL_WAIT_MS).unref();
    };
    const onEvent = (event: CallEvent): void => {
      taskId ??= event.taskId;
      if (turn.signal.aborted) stop.abort();
      if (event.type === 'status' && event.state === 'TASK_STATE_WORKING' && event.text) {
        turn.progress(`${this.name}: ${event.text}`);
      }
    };
    turn.signal.addEventListener('abort', onAbort);
    try {
      return outcomeOf(await call({ signal: stop.signal, onEvent, schema }), schema);
    } catch (error) {
      if (error instanceof A2ATaskPausedError) return pauseOf(error.task, schema);
      throw await this.#failure(
        error,
        error instanceof TroupeError ? (taskId ?? error.taskId) : taskId,
      );
    } finally {
      turn.signal.removeEventListener('abort', onAbort);
    }
  }

  /** Leaves no task running with nobody to take its result, or says that it may have. */
  async #failure(error: unknown, taskId: string | undefined): Promise<unknown> {
    if (error instanceof A2ARemoteTaskError || error instanceof A2AStructuredOutputError)
      return error;
    const canceled = taskId !== undefined && (await this.#cancel(taskId));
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

  #cancel(taskId: string): Promise<boolean> {
    return this.#remote.cancelTask(taskId, { timeoutMs: CANCEL_WAIT_MS }).then(
      ({ status }) => status.state === 'TASK_STATE_CANCELED',
      () => false,
    );
  }
}

/** Checks the profile's endpoint and credential. Nothing is sent until there is work. */
export async function remoteSubagent(
  name: string,
  { description, a2a }: RemoteProfile,
  secrets: Secrets,
): Promise<Subagent & { close(): Promise<void> }> {
  const { requestTimeout, taskTimeout, pollInterval, ...rest } = a2a;
  const times = Object.entries({ requestTimeout, taskTimeout, pollInterval }).flatMap(
    ([key, time]) => (time === undefined ? [] : [[`${key}Ms`, duration.fromText(String(time))]]),
  );
  if (a2a.auth) secrets.add(await referenceTo(a2a.auth).read());
  const options: ConnectOptions = { ...rest, ...Object.fromEntries(times) };
  return new RemoteSubagent(name, description, connect(options));
}
