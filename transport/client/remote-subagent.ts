import type { JsonObject } from '../../machines/protocol/a2a.js';
import { TroupeError } from '../../machines/protocol/errors.js';
import type { Turn } from '../../runtime/agent.js';
import type { RemoteProfile } from '../../runtime/agents/profile/profile.js';
import type { Outcome, Pause, Subagent } from '../../runtime/agents/subagents/subagent.js';
import { duration, valuesOf } from '../../runtime/option-kinds.js';
import type { Secrets } from '../../runtime/services/secrets.js';
import { backstageOf } from '../../runtime/steps/backstage.js';
import { referenceTo } from '../auth/credential.js';
import { connect } from './connect.js';
import { A2ATaskPausedError } from './errors.js';
import { CLIENT_OPTIONS, type ConnectOptions } from './options.js';
import {
  CANCEL_WAIT_MS,
  type Handle,
  outcomeOf,
  pauseOf,
  progressIn,
  RemoteChild,
  stillAsks,
} from './remote-child.js';
import { RemoteSteps } from './remote-steps.js';
import type { CallEvent, Result, WatchOptions } from './remote.js';

type Call = (options: WatchOptions<JsonObject | undefined>) => Promise<Result>;

/** With no steps, a child is followed in one call, and is canceled when its parent's turn is. */
class RemoteSubagent implements Subagent {
  readonly name: string;
  readonly description: string;
  readonly requireRole?: string;
  readonly kind = 'remote';
  readonly #child: RemoteChild;

  constructor({ description, requireRole }: RemoteProfile, child: RemoteChild) {
    this.name = child.name;
    this.description = description;
    this.requireRole = requireRole;
    this.#child = child;
  }

  async delegate(turn: Turn, text: string, schema?: JsonObject): Promise<Outcome> {
    if (backstageOf(turn).canStep())
      return new RemoteSteps(this.#child, turn).delegate(text, schema);
    const { remote } = this.#child;
    // On its own, so that a cancel which comes this early stops the message from being sent.
    const metadata = await this.#child.metadataFrom(turn, turn.signal);
    return this.#follow(turn, { schema }, (options) =>
      remote.invoke(text, { ...options, metadata, parent: turn }),
    );
  }

  answer(turn: Turn, pause: Pause, given: string): Promise<Outcome> {
    const text = given || 'Carry on.';
    if (backstageOf(turn).canStep()) return new RemoteSteps(this.#child, turn).answer(pause, text);
    const { remote } = this.#child;
    const handle = pause.handle as Handle;
    const { taskId, contextId } = handle;
    return this.#follow(turn, handle, async (options) =>
      stillAsks(await remote.getTask(taskId, { signal: options.signal }), pause)
        ? remote.continueTask(taskId, text, { ...options, contextId })
        : remote.watchTask(taskId, options),
    );
  }

  async abandon({ handle }: Pause): Promise<void> {
    await this.#child.cancel((handle as Handle).taskId);
  }

  close(): Promise<void> {
    return this.#child.remote.close();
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
      const progress = progressIn(event);
      if (progress) turn.progress(`${this.name}: ${progress}`);
    };
    turn.signal.addEventListener('abort', onAbort);
    try {
      // The parent is the child's own principal, so no answer that it passed on would count.
      const options = { signal: stop.signal, onEvent, schema, waitThrough: 'approvals' } as const;
      return outcomeOf(await call(options), schema);
    } catch (error) {
      if (error instanceof A2ATaskPausedError) return pauseOf(error.task, schema);
      throw await this.#child.failure(
        error,
        error instanceof TroupeError ? (taskId ?? error.taskId) : taskId,
      );
    } finally {
      turn.signal.removeEventListener('abort', onAbort);
    }
  }
}

/** Checks the profile's endpoint and credential. Nothing is sent until there is work. */
export async function remoteSubagent(
  name: string,
  profile: RemoteProfile,
  secrets: Secrets,
): Promise<Subagent & { close(): Promise<void> }> {
  const { a2a } = profile;
  const { requestTimeout, taskTimeout, pollInterval, ...rest } = a2a;
  const times = Object.entries({ requestTimeout, taskTimeout, pollInterval }).flatMap(
    ([key, time]) => (time === undefined ? [] : [[`${key}Ms`, duration.fromText(String(time))]]),
  );
  if (a2a.auth) secrets.add(await referenceTo(a2a.auth).read());
  const options: ConnectOptions = { ...rest, ...Object.fromEntries(times) };
  const remote = connect(options);
  const { taskTimeoutMs } = valuesOf(CLIENT_OPTIONS, { ...options });
  return new RemoteSubagent(profile, new RemoteChild(name, remote, taskTimeoutMs));
}
