/** A remote child of a resumable turn: sent once, known by its task's id, and watched from then on. */
import { setTimeout as delay } from 'node:timers/promises';
import type { JsonObject, SendMessageResponse } from '../../machines/protocol/a2a.js';
import { messageOf } from '../../machines/protocol/errors.js';
import { IDEMPOTENT_SEND_URI } from '../../machines/protocol/extensions.js';
import type { Turn } from '../../runtime/agent.js';
import { memoOf } from '../../runtime/agents/subagents/delegation.js';
import { recordable } from '../../runtime/agents/subagents/recordable.js';
import {
  type Outcome,
  OUTCOME_KEY,
  type Pause,
  resultOf,
  UnknownOutcome,
} from '../../runtime/agents/subagents/subagent.js';
import { backstageOf, Doze, SAFE } from '../../runtime/steps/backstage.js';
import type { StepContext } from '../../runtime/steps/contract.js';
import {
  A2ARemoteTaskError,
  A2ATaskPausedError,
  A2ATaskTimeoutError,
  A2ATransportError,
} from './errors.js';
import {
  CANCEL_WAIT_MS,
  type Handle,
  outcomeOf,
  pauseOf,
  progressIn,
  type RemoteChild,
  stillAsks,
} from './remote-child.js';
import type { CallEvent } from './remote.js';

/** How long one look follows the task, in its parent's slot. Most children are done by then. */
const [LOOK_MS, LONGEST_LOOK_MS] = [2000, 64_000];
/** Between looks the parent sleeps for a tenth of the time so far, within these. */
const [SHORTEST_SLEEP_MS, LONGEST_SLEEP_MS] = [1000, 600_000];
/** Some peers go on showing a pause for a while after it was answered. */
const STALE_PAUSE_MS = 60_000;

type Sent = { at: number } & ({ outcome: Outcome } | { handle: Handle; answered?: string });
type Seen = {
  at: number;
  outcome?: Outcome;
  progress?: string;
  lookMs?: number;
  /** When it was last seen waiting for a role. Its timeout counts from then. */
  heldAt?: number;
};

function isOutage(error: unknown): boolean {
  if (!(error instanceof A2ATransportError)) return false;
  // The task was there a moment ago, so a 404 that does not speak of it is a gateway's.
  if (error.reason === 'NOT_FOUND') return true;
  return error.status === undefined || error.status === 429 || error.status >= 500;
}

/** A Troupe task says so when it has failed with its work in doubt. */
function wasCutOff(error: unknown): boolean {
  if (!(error instanceof A2ARemoteTaskError)) return false;
  const { metadata = {} } = error.task;
  return 'kedi_interruption' in metadata || metadata[OUTCOME_KEY] === 'unknown';
}

function sentBy(response: SendMessageResponse, schema?: JsonObject): Sent {
  const at = Date.now();
  if ('message' in response) return { at, outcome: resultOf(response.message.parts) };
  const { id: taskId, contextId } = response.task;
  return { at, handle: { taskId, contextId, schema } };
}

export class RemoteSteps {
  readonly #child: RemoteChild;
  readonly #turn: Turn;

  constructor(child: RemoteChild, turn: Turn) {
    this.#child = child;
    this.#turn = turn;
  }

  async delegate(text: string, schema?: JsonObject): Promise<Outcome> {
    const [{ remote }, parent] = [this.#child, this.#turn];
    return this.#follow(
      await this.#send('send', undefined, async (options) => {
        const metadata = await this.#child.metadataFrom(parent, options.signal);
        return sentBy(
          await remote.startTask(text, { ...options, schema, metadata, parent }),
          schema,
        );
      }),
    );
  }

  async answer(pause: Pause, text: string): Promise<Outcome> {
    const { remote } = this.#child;
    const handle = pause.handle as Handle;
    const { taskId, contextId, schema } = handle;
    const letGo = this.#hold(handle);
    const send = (): Promise<Sent> =>
      this.#send('answer', taskId, async (options) => {
        const task = await remote.getTask(taskId, { signal: options.signal });
        if (!stillAsks(task, pause)) return { at: Date.now(), handle };
        await remote.startTask(text, { ...options, taskId, contextId, schema });
        return { at: Date.now(), handle, answered: task.status.timestamp };
      });
    return this.#follow(await this.#reach(taskId).then(send).finally(letGo));
  }

  /** Waits out an outage, so that an answer is not left in doubt when it could not even be sent. */
  async #reach(taskId: string): Promise<void> {
    const child = this.#child;
    for (let since: number | undefined; ;) {
      const knock = async ({ signal }: StepContext): Promise<number | undefined> => {
        try {
          await child.remote.getTask(taskId, { signal, historyLength: 0 });
          return undefined;
        } catch (error) {
          signal.throwIfAborted();
          const at = Date.now();
          if (isOutage(error) && !this.#isLate(at - (since ?? at))) return at;
          throw await child.failure(error, taskId);
        }
      };
      const missedAt = await this.#turn.step('reach', knock, SAFE);
      if (missedAt === undefined) return;
      await this.#rest((since ??= missedAt), missedAt);
    }
  }

  #isLate(waitedMs: number): boolean {
    return waitedMs >= (this.#child.taskTimeoutMs || Infinity);
  }

  #rest(since: number, now: number): Promise<void> {
    const turn = this.#turn;
    // A wait would lose a credential, so a turn that has one pauses in a step.
    if (backstageOf(turn).hasCredential) {
      return turn.step('linger', () => delay(SHORTEST_SLEEP_MS), SAFE);
    }
    const ms = Math.min(Math.max((now - since) / 10, SHORTEST_SLEEP_MS), LONGEST_SLEEP_MS);
    return turn.sleep('wait', new Doze(now + ms));
  }

  /** The message's id is the step's key, so a peer that knows resends can be sent it again. */
  async #send(
    name: string,
    taskId: string | undefined,
    send: (options: { messageId: string; signal: AbortSignal }) => Promise<Sent>,
  ): Promise<Sent> {
    const [turn, child] = [this.#turn, this.#child];
    const knowsResends = async ({ signal }: { signal: AbortSignal }): Promise<boolean> => {
      const { capabilities } = await child.remote.getCard({ signal });
      return capabilities.extensions?.some(({ uri }) => uri === IDEMPOTENT_SEND_URI) ?? false;
    };
    const idempotent = await turn.step('read card', knowsResends, SAFE);
    const sendOnce = async ({ key, signal, attempt }: StepContext): Promise<Sent> => {
      // A task can be canceled only by its id, so a cancel waits a moment for the first answer.
      const stop = new AbortController();
      signal.addEventListener('abort', () =>
        setTimeout(() => stop.abort(), CANCEL_WAIT_MS).unref(),
      );
      const sent = await send({ messageId: key, signal: stop.signal }).catch(async (error) => {
        if (signal.aborted) throw error;
        if (attempt === 1) throw await child.failure(error, taskId);
        // However this one was refused, an earlier one may have arrived.
        throw new UnknownOutcome(
          `message ${key} may have reached ${child.name}: ${messageOf(error)}`,
        );
      });
      const isUnheld = taskId === undefined && backstageOf(turn).hasTaskEnded();
      if ('outcome' in sent)
        return { ...sent, outcome: await recordable(turn, child.name, sent.outcome) };
      if (isUnheld) await child.cancel(sent.handle.taskId);
      return sent;
    };
    const retryIf = (error: unknown): boolean => error instanceof UnknownOutcome;
    return (await turn.step(name, sendOnce, {
      idempotent,
      retries: idempotent ? 3 : 0,
      retryIf,
    })) as Sent;
  }

  #hold(handle: Handle): () => void {
    const pause: Pause = { kind: 'question', parts: [], handle };
    return backstageOf(this.#turn).hold(() => memoOf([{ subagent: this.#child.name, pause }]));
  }

  async #follow(sent: Sent): Promise<Outcome> {
    if ('outcome' in sent) return sent.outcome;
    const turn = this.#turn;
    const letGo = this.#hold(sent.handle);
    try {
      for (let seen: Seen = { at: sent.at }; ;) {
        const before = seen;
        const look = ({ signal }: { signal: AbortSignal }): Promise<Seen> =>
          this.#look(sent, before, signal);
        seen = (await turn.step('watch', look, SAFE)) as Seen;
        if (seen.outcome) return seen.outcome;
        await this.#rest(sent.at, seen.at);
      }
    } finally {
      letGo();
    }
  }

  async #look(
    { handle, answered, at: since }: Extract<Sent, { handle: Handle }>,
    { progress, lookMs = LOOK_MS, heldAt }: Seen,
    signal: AbortSignal,
  ): Promise<Seen> {
    const [turn, child] = [this.#turn, this.#child];
    const { taskId, schema } = handle;
    const onEvent = (event: CallEvent): void => {
      const text = progressIn(event) ?? progress;
      if (text !== progress) turn.progress(`${child.name}: ${(progress = text)}`);
    };
    const timeoutMs = backstageOf(turn).hasCredential ? LONGEST_LOOK_MS : lookMs;
    try {
      const result = await child.remote.watchTask(taskId, { signal, schema, onEvent, timeoutMs });
      return {
        at: Date.now(),
        outcome: await recordable(turn, child.name, outcomeOf(result, schema)),
      };
    } catch (error) {
      signal.throwIfAborted(); // if that is for good, the hold has the child canceled
      const at = Date.now();
      if (error instanceof A2ATaskPausedError) {
        // The parent is the child's own principal, so no answer that it passed on would count.
        if (error.role !== undefined) return { at, progress, heldAt: at };
        const { timestamp } = error.task.status;
        const isStale = answered && timestamp === answered && at - since < STALE_PAUSE_MS;
        return isStale ? { at, progress, heldAt } : { at, outcome: pauseOf(error.task, schema) };
      }
      if (wasCutOff(error)) throw new UnknownOutcome(messageOf(error));
      const isOver = error instanceof A2ATaskTimeoutError;
      if (!isOver && !isOutage(error)) throw await child.failure(error, taskId);
      if (this.#isLate(at - (heldAt ?? since))) {
        const late = new Error(`it did not finish within ${child.taskTimeoutMs} ms`);
        throw await child.failure(late, taskId);
      }
      // A peer that is slower than a look would never be heard.
      const wasTooShort = isOver && error.state === undefined;
      return {
        at,
        progress,
        heldAt,
        lookMs: wasTooShort ? Math.min(lookMs * 2, LONGEST_LOOK_MS) : undefined,
      };
    }
  }
}
