import { createActor, type SnapshotFrom, toPromise } from 'xstate';
import { stateName, type StreamResponse } from '../../machines/protocol/a2a.js';
import { type ClientChart, type ClientInput, Setback } from '../../machines/client.js';
import { TaskView } from '../../machines/client-view.js';
import { A2AConfigError, messageOf, TroupeError } from '../../machines/protocol/errors.js';
import { systemClock } from '../../runtime/services/clock.js';
import { inSpan, type Span, type SpanPlan } from '../../runtime/services/tracing.js';
import { duration, valuesOf } from '../../runtime/option-kinds.js';
import { clientActors } from './actor-channel.js';
import { CallIo, type Plan } from './call-io.js';
import { Discovery } from './discovery.js';
import {
  A2AAbortError,
  A2AAmbiguousSendError,
  A2ATaskTimeoutError,
  A2ATransportError,
} from './errors.js';
import { Http } from './http.js';
import { type ClientSettings, WATCH_OPTIONS } from './options.js';
import { callEventOf } from './outcome.js';
import type { WatchOptions } from './remote.js';
import { SentLineage } from './retry.js';

type Stop = { reason: unknown };

/** Why a call has ended without an outcome. */
function errorOf({ value, context }: SnapshotFrom<ClientChart>, stop?: Stop): TroupeError {
  const { taskId, contextId, messageId, state, setback, timing, resend } = context;
  const known = { taskId, contextId, messageId, state };
  const failure = setback instanceof Setback ? setback.error : setback;
  if (value === 'failed') {
    const error =
      failure instanceof TroupeError
        ? failure
        : new A2ATransportError(messageOf(failure), { reason: 'UNKNOWN', cause: failure });
    return Object.assign(error, known, { taskId: taskId ?? error.taskId });
  }
  if (value === 'overtaken') {
    const problem = `task ${taskId} may have moved on from the question that this message answers, so it was not sent again; read the task`;
    return new A2ATransportError(problem, { ...known, reason: 'TASK_MOVED_ON', cause: failure });
  }
  const wasCutShort = value === 'timed_out' || value === 'aborted';
  const nothing = resend ? '; nothing ran' : '; nothing was sent';
  let rest = messageId !== undefined && wasCutShort ? nothing : '';
  if (state) rest = `; task ${taskId} was ${stateName(state)} and is not canceled`;
  const last = failure === undefined ? '' : ` (the last request failed: ${messageOf(failure)})`;
  const gaveUp = stop
    ? new A2AAbortError(`stopped waiting: ${messageOf(stop.reason)}${rest}`, {
        ...known,
        cause: stop.reason,
      })
    : new A2ATaskTimeoutError(`stopped waiting after ${timing.timeoutMs} ms${rest}${last}`, {
        ...known,
        cause: failure,
      });
  if (value !== 'ambiguous') return gaveUp;
  const cause = context.gaveUp ? gaveUp : failure;
  if (context.isReplying) {
    const silence = `nothing more came in ${timing.silenceMs} ms`;
    const why = cause === undefined ? silence : messageOf(cause);
    const wasLeftOpen = cause === undefined || context.gaveUp;
    const advice = wasLeftOpen
      ? '; if it never closes its streams, set streaming to false (--no-stream)'
      : '';
    const problem = `message ${messageId} reached the agent, but its reply broke off: ${why}${advice}`;
    return new A2AAmbiguousSendError(problem, { ...known, cause });
  }
  const since = context.isInDoubt ? 'resending has stopped' : 'was not sent again';
  return new A2AAmbiguousSendError(
    `message ${messageId} may or may not have reached the agent, and ${since}: ${messageOf(cause)}`,
    {
      ...known,
      taskId: taskId ?? (cause instanceof TroupeError ? cause.taskId : undefined),
      cause,
    },
  );
}

let calls = 0;

/** Runs each call to one agent as an actor of the client chart. */
export class Caller {
  readonly http: Http;
  readonly discovery: Discovery;
  readonly sentLineage = new SentLineage();
  readonly #settings: ClientSettings;
  readonly #running = new Set<(reason: unknown) => void>();
  #isClosed = false;

  constructor(settings: ClientSettings) {
    this.#settings = settings;
    this.http = new Http(settings);
    this.discovery = new Discovery(this.http, settings);
  }

  /** Every outbound call starts and ends here. It resolves with what was seen, once settled. */
  run(plan: Plan, options: Omit<WatchOptions, 'schema'>): Promise<TaskView> {
    const span = (): SpanPlan => ({
      name: `troupe.${plan.name}`,
      kind: 'CLIENT',
      attributes: { 'server.address': this.#settings.endpoint.hostname },
    });
    return inSpan(span, (traced) => this.#run(plan, options, traced));
  }

  async #run(plan: Plan, options: Omit<WatchOptions, 'schema'>, span?: Span): Promise<TaskView> {
    const { onEvent } = options;
    // Many calls may share one signal, and Node warns of the eleventh listener on it.
    const signal = options.signal && AbortSignal.any([options.signal]);
    // Loaded on first use, and before the call's time starts to run.
    await Promise.all([import('./connections.js'), import('./card-reader.js')]);
    if (this.#isClosed) throw new A2AConfigError('this remote was closed; call connect() again');
    let stop: Stop | undefined;
    let hasNews = false;
    const abort = (reason: unknown): void => {
      stop ??= { reason };
      const tell = (): void => {
        if (actor.getSnapshot().status === 'active') actor.send({ type: 'abort' });
      };
      // The chart hears of an answer after `onEvent` does, and its error should name the task.
      if (hasNews) setImmediate(tell);
      else tell();
    };
    const onAbort = (): void => abort(signal?.reason);
    const report = async (news: StreamResponse): Promise<void> => {
      hasNews = true;
      if (!stop) await onEvent?.(callEventOf(news));
    };
    const view = new TaskView((news) => void report(news).catch(abort));
    view.waitThrough = valuesOf(WATCH_OPTIONS, options).waitThrough;

    const io = new CallIo(plan, this.discovery, view, this.#settings.maxResponseBytes);
    const actor = createActor(io.chart(), {
      id: `client:${plan.name}:${++calls}`,
      input: this.#inputOf(plan, options.timeoutMs),
      inspect: this.#settings.inspect,
      clock: systemClock,
    });
    clientActors.publish(actor);
    this.#running.add(abort);
    signal?.addEventListener('abort', onAbort);
    try {
      const ended = toPromise(actor.start());
      if (signal?.aborted) abort(signal.reason);
      await ended;
    } finally {
      signal?.removeEventListener('abort', onAbort);
      this.#running.delete(abort);
      io.hangUp();
    }
    const snapshot = actor.getSnapshot();
    const { taskId } = snapshot.context;
    span?.setAttributes({ 'a2a.task.id': taskId });
    if (taskId && 'draft' in plan && !plan.taskId)
      this.sentLineage.note(taskId, plan.draft.message);
    if (snapshot.value !== 'settled' || stop) throw errorOf(snapshot, stop);
    return view;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    for (const abort of this.#running) abort(new Error('the remote was closed'));
    await this.http.close();
  }

  #inputOf(plan: Plan, ownTimeoutMs: number | undefined): ClientInput {
    const { taskTimeoutMs, requestTimeoutMs: silenceMs, pollIntervalMs, retries } = this.#settings;
    const { goal, taskId } = plan;
    const { resend } = this.#settings;
    // A read ends by its few retries, unless it is to wait out an outage.
    const timeoutMs = ownTimeoutMs ?? (goal === 'request' && !resend ? 0 : taskTimeoutMs);
    if (!duration.accepts(timeoutMs)) {
      throw new A2AConfigError(`timeoutMs must be ${duration.expects}`);
    }
    const { messageId, contextId } = 'draft' in plan ? plan.draft.message : {};
    const timing = { timeoutMs: timeoutMs || Infinity, silenceMs, pollIntervalMs, retries };
    return { goal, taskId, contextId, messageId, resend, timing };
  }
}
