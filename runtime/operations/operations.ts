import {
  type GetTaskRequest,
  isActive,
  isTerminal,
  type ListTasksRequest,
  type ListTasksResponse,
  type SendMessageRequest,
  type SendMessageResponse,
  stateName,
  type Task,
  type TaskIdRequest,
  type TaskState,
} from '../../machines/protocol/a2a.js';
import type { AgentInterface } from '../../machines/protocol/agent-card.js';
import { quote } from '../../machines/protocol/errors.js';
import { invalidParams, ProtocolError } from '../../machines/protocol/protocol-error.js';
import type { Store, TaskRecord } from '../../storage/store.js';
import { Admission } from './admission.js';
import type { Feed } from './feed.js';
import { listTasks } from './listing.js';
import type { LiveTasks } from '../tasks/live-tasks.js';
import { PushConfigs } from '../push/configs.js';
import type { Deliveries } from '../push/deliveries.js';
import { Quota } from './quota.js';
import { readTask, recordOf } from './reading.js';
import type { Services } from '../services/services.js';
import { follow, type StreamPlan, type TaskStream } from './streaming.js';
import type { TraceContext } from '../services/tracing.js';

/** Who asks, as the binding has established. */
export interface Caller {
  principal: string;
  /** The extension URIs in the request's `A2A-Extensions`. */
  extensions: string[];
  /** Aborted when the caller has gone. That ends its waiting, never its task. */
  signal: AbortSignal;
  /** The interface that the request came by, as the card advertises it. */
  via?: AgentInterface;
  /** Set when the caller speaks an older A2A, so that its webhooks can too. */
  dialect?: '0.3';
  trace?: TraceContext;
}

/**
 * A stream opened by a send ends when the caller has to speak. At `auth_required` it stays open,
 * because the credential may arrive out of band and the task carry on without a message.
 */
export const endsASend = (state: TaskState): boolean =>
  isTerminal(state) || state === 'TASK_STATE_INPUT_REQUIRED';

/**
 * The A2A operations, which every binding translates to. Each sees one principal's tasks only,
 * and refuses with a `ProtocolError`.
 */
export class Operations {
  readonly pushConfigs: PushConfigs;
  readonly #store: Store;
  readonly #tasks: LiveTasks;
  readonly #feed: Feed;
  readonly #admission: Admission;
  readonly #streams: Quota;

  constructor(services: Services, tasks: LiveTasks, feed: Feed, deliveries: Deliveries) {
    this.pushConfigs = new PushConfigs(services, deliveries);
    this.#store = services.store;
    this.#tasks = tasks;
    this.#feed = feed;
    this.#admission = new Admission(services, tasks, this.pushConfigs);
    this.#streams = new Quota(
      '--max-streams',
      services.limits.maxStreams,
      services.severalPrincipals,
    );
  }

  get openStreams(): number {
    return this.#streams.inUse;
  }

  async sendMessage(caller: Caller, request: SendMessageRequest): Promise<SendMessageResponse> {
    const { returnImmediately, historyLength } = request.configuration ?? {};
    const { taskId } = await this.#admission.admit(caller, request);
    const watch = this.#feed.watch(taskId, caller.signal);
    try {
      while (!returnImmediately && this.#tasks.isAtWork(taskId)) await watch.changed();
      let record = await recordOf(this.#store, caller.principal, taskId);
      while (isActive(record.state) && !returnImmediately) {
        await watch.changed();
        record = await recordOf(this.#store, caller.principal, taskId);
      }
      const task = await readTask(this.#store, record, { historyLength });
      const { message } = task.status;
      return record.replied && message && !returnImmediately ? { message } : { task };
    } finally {
      watch.close();
    }
  }

  async sendStreamingMessage(caller: Caller, request: SendMessageRequest): Promise<TaskStream> {
    // Taken first: a caller who is refused a stream must be left with no task.
    const release = this.#streams.take(caller.principal);
    const { taskId, event } = await this.#admission.admit(caller, request).catch((error) => {
      release();
      throw error;
    });
    return this.#open(caller, taskId, release, (record) => ({
      after: event ?? record.lastEvent,
      snapshot: { historyLength: request.configuration?.historyLength },
      closesAt: endsASend,
    }));
  }

  /** With `lastEventId`, carries exactly the events after that one, even of a finished task. */
  async subscribeToTask(
    caller: Caller,
    { id }: TaskIdRequest,
    lastEventId?: string,
  ): Promise<TaskStream> {
    return this.#open(caller, id, this.#streams.take(caller.principal), (record) => {
      if (lastEventId !== undefined) {
        if (/^\d+$/.test(lastEventId) && Number(lastEventId) <= record.lastEvent) {
          return { after: Number(lastEventId), closesAt: isTerminal };
        }
        throw invalidParams('Last-Event-ID', `${quote(lastEventId)} is no event of task ${id}`);
      }
      if (!isTerminal(record.state)) {
        return { after: record.lastEvent, snapshot: {}, closesAt: isTerminal };
      }
      const message = `task ${id} is ${stateName(record.state)}; read it with GetTask`;
      throw new ProtocolError('UNSUPPORTED_OPERATION', message, { taskId: id });
    });
  }

  async getTask({ principal }: Caller, { id, historyLength }: GetTaskRequest): Promise<Task> {
    return readTask(this.#store, await recordOf(this.#store, principal, id), { historyLength });
  }

  listTasks({ principal }: Caller, request: ListTasksRequest): Promise<ListTasksResponse> {
    return listTasks(this.#store, principal, request);
  }

  async cancelTask({ principal }: Caller, { id }: TaskIdRequest): Promise<Task> {
    await recordOf(this.#store, principal, id);
    await this.#tasks.command(id, { command: { type: 'cancel', note: {} } });
    const record = await recordOf(this.#store, principal, id);
    if (record.state === 'TASK_STATE_CANCELED') return readTask(this.#store, record);
    const message = `task ${id} is already ${stateName(record.state)}`;
    throw new ProtocolError('TASK_NOT_CANCELABLE', message, { taskId: id });
  }

  async #open(
    { principal, signal }: Caller,
    taskId: string,
    release: () => void,
    plan: (record: TaskRecord) => StreamPlan,
  ): Promise<TaskStream> {
    const watch = this.#feed.watch(taskId, signal, release);
    try {
      const record = await recordOf(this.#store, principal, taskId);
      return follow(this.#store, watch, record, plan(record));
    } catch (error) {
      watch.close();
      throw error;
    }
  }
}
