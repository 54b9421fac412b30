import {
  type GetTaskRequest,
  isActive,
  isTerminal,
  type ListTasksRequest,
  type ListTasksResponse,
  type SendMessageConfiguration,
  type SendMessageRequest,
  type SendMessageResponse,
  stateName,
  type Task,
  type TaskIdRequest,
  type TaskState,
} from '../../machines/protocol/a2a.js';
import { quote } from '../../machines/protocol/errors.js';
import { invalidParams, ProtocolError } from '../../machines/protocol/protocol-error.js';
import { say } from '../../machines/task-terms.js';
import type { TaskRecord } from '../../storage/records.js';
import { type Store, StoreAway } from '../../storage/store.js';
import { Admission, type Admitted } from './admission.js';
import { Approvals } from './approvals.js';
import type { Feed } from '../tasks/feed.js';
import { listTasks } from './listing.js';
import type { LiveTasks } from '../tasks/live-tasks.js';
import type { Erasure } from './erasure.js';
import { OwnData } from './own-data.js';
import { PushConfigs } from '../push/configs.js';
import type { Deliveries } from '../push/deliveries.js';
import { Quota } from '../quota.js';
import { readTaskInRoom, recordOf } from './reading.js';
import type { Services } from '../services/services.js';
import { follow, type StreamPlan, type TaskStream } from './streaming.js';
import type { Caller } from './caller.js';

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
  readonly ownData: OwnData;
  readonly pushConfigs: PushConfigs;
  readonly approvals: Approvals;
  readonly #store: Store;
  readonly #tasks: LiveTasks;
  readonly #feed: Feed;
  readonly #admission: Admission;
  readonly #streams: Quota;

  constructor(
    services: Services,
    tasks: LiveTasks,
    feed: Feed,
    deliveries: Deliveries,
    erasure: Erasure,
  ) {
    this.ownData = new OwnData(services, erasure);
    this.pushConfigs = new PushConfigs(services, deliveries);
    this.approvals = new Approvals(services, tasks);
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

  /** Not async: a function that waits keeps its arguments, and a queued message belongs on disk. */
  sendMessage(caller: Caller, request: SendMessageRequest): Promise<SendMessageResponse> {
    const { returnImmediately, historyLength } = request.configuration ?? {};
    const admitted = this.#admission.admit(caller, request);
    return this.#answer(caller, admitted, { returnImmediately, historyLength });
  }

  async sendStreamingMessage(caller: Caller, request: SendMessageRequest): Promise<TaskStream> {
    const { historyLength } = request.configuration ?? {};
    // Taken first: a caller who is refused a stream must be left with no task.
    const release = this.#streams.take(caller.principal);
    const { taskId, event } = await this.#admission.admit(caller, request).catch((error) => {
      release();
      throw error;
    });
    return this.#open(caller, taskId, release, (record) => ({
      after: event ?? record.lastEvent,
      snapshot: { historyLength },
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

  async getTask(caller: Caller, { id, historyLength }: GetTaskRequest): Promise<Task> {
    const record = await recordOf(this.#store, caller.principal, id);
    return readTaskInRoom(caller.meter, this.#store, record, historyLength);
  }

  listTasks(caller: Caller, request: ListTasksRequest): Promise<ListTasksResponse> {
    return listTasks(this.#store, caller, request);
  }

  async cancelTask(caller: Caller, { id }: TaskIdRequest): Promise<Task> {
    const { principal, actor, meter } = caller;
    await recordOf(this.#store, principal, id);
    const note = actor === undefined ? {} : { ...say(`Canceled by ${actor}.`), by: actor };
    await this.#tasks.command(id, { command: { type: 'cancel', note } });
    const record = await recordOf(this.#store, principal, id);
    if (record.state === 'TASK_STATE_CANCELED') return readTaskInRoom(meter, this.#store, record);
    const message = `task ${id} is already ${stateName(record.state)}`;
    throw new ProtocolError('TASK_NOT_CANCELABLE', message, { taskId: id });
  }

  async #answer(
    caller: Caller,
    admitted: Promise<Admitted>,
    { returnImmediately, historyLength }: SendMessageConfiguration,
  ): Promise<SendMessageResponse> {
    const { principal, signal, meter } = caller;
    const { taskId } = await admitted;
    meter?.taken();
    const watch = this.#feed.watch(taskId, signal);
    try {
      let record = await recordOf(this.#store, principal, taskId);
      // A task that outlasts the server is told as it stands. An error would say that nothing ran.
      while (isActive(record.state) && !returnImmediately && (await watch.changed())) {
        record = await recordOf(this.#store, principal, taskId);
      }
      const task = await readTaskInRoom(meter, this.#store, record, historyLength);
      const { message } = task.status;
      return record.replied && message && !returnImmediately ? { message } : { task };
    } catch (error) {
      throw error instanceof StoreAway ? new StoreAway(taskId) : error;
    } finally {
      watch.close();
    }
  }

  async #open(
    caller: Caller,
    taskId: string,
    release: () => void,
    plan: (record: TaskRecord) => StreamPlan,
  ): Promise<TaskStream> {
    const { principal, signal, meter } = caller;
    meter?.taken();
    const watch = this.#feed.watch(taskId, signal, release);
    try {
      const record = await recordOf(this.#store, principal, taskId);
      return follow({ store: this.#store, meter }, watch, record, plan(record));
    } catch (error) {
      watch.close();
      throw error;
    }
  }
}
