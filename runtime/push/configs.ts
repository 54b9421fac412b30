import { stringify } from 'safe-stable-stringify';
import type {
  JsonObject,
  ListPushConfigsRequest,
  ListPushConfigsResponse,
  PushConfig,
  PushConfigIdRequest,
} from '../../machines/protocol/a2a.js';
import { quote } from '../../machines/protocol/errors.js';
import {
  invalidParams,
  ProtocolError,
  taskNotFound,
} from '../../machines/protocol/protocol-error.js';
import type { Webhook, WebhookTarget } from '../../storage/records.js';
import { Lanes } from '../lanes.js';
import type { Caller } from '../operations/caller.js';
import { recordOf } from '../operations/reading.js';
import { written } from '../operations/writing.js';
import type { Services } from '../services/services.js';
import type { Deliveries } from './deliveries.js';
import type { Notifier } from './notifier.js';
import { INLINE_FIELD, parseInlineConfig } from './requests.js';

/** What a caller may read back: never the token or the credentials. */
function configOf(taskId: string, { id, url, authentication }: WebhookTarget): PushConfig {
  return { id, taskId, url, authentication: authentication && { scheme: authentication.scheme } };
}

/** Whether the webhook already has this target, and has no failure for a fresh start to clear. */
function isUnchanged(webhook: Webhook, target: WebhookTarget): boolean {
  return stringify(webhook) === stringify({ ...target, delivered: webhook.delivered });
}

/** The operations on a task's webhooks. */
export class PushConfigs {
  readonly #services: Services;
  readonly #deliveries: Deliveries;
  /** Counting a task's webhooks and adding one are two steps, so additions take turns. */
  readonly #additions = new Lanes(1);

  constructor(services: Services, deliveries: Deliveries) {
    this.#services = services;
    this.#deliveries = deliveries;
  }

  /** Bindings call this first: without push, even a malformed request is told so. */
  checkEnabled(): Notifier {
    const { notifier } = this.#services;
    if (notifier) return notifier;
    const message = 'this agent sends no push notifications';
    throw new ProtocolError('PUSH_NOTIFICATION_NOT_SUPPORTED', message);
  }

  async create(caller: Caller, request: PushConfig & { taskId: string }): Promise<PushConfig> {
    const { taskId, ...config } = request;
    await recordOf(this.#services.store, caller.principal, taskId);
    return this.#add(caller, taskId, config, 'url', async (target) => {
      const putting = this.#services.store.outbox.put(taskId, target);
      if (!(await written(this.#services, 'store the webhook', putting)))
        throw taskNotFound(taskId);
      return configOf(taskId, target);
    });
  }

  /** Checks a message's own config, and has `commit` store it together with the message. */
  inline<T>(
    caller: Caller,
    taskId: string,
    config: JsonObject,
    commit: (target: WebhookTarget) => Promise<T>,
  ): Promise<T> {
    this.checkEnabled();
    return this.#add(caller, taskId, parseInlineConfig(config), `${INLINE_FIELD}.url`, commit);
  }

  async get(caller: Caller, { taskId, id }: PushConfigIdRequest): Promise<PushConfig> {
    const { configs } = await this.list(caller, { taskId });
    const config = configs.find((one) => one.id === id);
    if (config) return config;
    const message = `task ${taskId} has no push notification config ${quote(id)}`;
    throw new ProtocolError('TASK_NOT_FOUND', message);
  }

  async list(
    { principal }: Caller,
    { taskId, pageSize, pageToken = '0' }: ListPushConfigsRequest,
  ): Promise<ListPushConfigsResponse> {
    const { store } = this.#services;
    await recordOf(store, principal, taskId);
    if (!/^\d+$/.test(pageToken)) throw invalidParams('pageToken', 'is not one that was given out');
    const webhooks = await store.outbox.webhooks(taskId);
    const end = Number(pageToken) + (pageSize || Infinity);
    return {
      configs: webhooks.slice(Number(pageToken), end).map((one) => configOf(taskId, one)),
      nextPageToken: end < webhooks.length ? String(end) : '',
    };
  }

  async delete({ principal }: Caller, { taskId, id }: PushConfigIdRequest): Promise<object> {
    await recordOf(this.#services.store, principal, taskId);
    const removing = this.#services.store.outbox.remove(taskId, id);
    if (!(await written(this.#services, 'remove the webhook', removing)))
      throw taskNotFound(taskId);
    this.#deliveries.restart(taskId, id);
    return {};
  }

  #add<T>(
    { dialect }: Caller,
    taskId: string,
    config: PushConfig,
    urlField: string,
    commit: (target: WebhookTarget) => Promise<T>,
  ): Promise<T> {
    const { store, limits, newId } = this.#services;
    const objection = this.checkEnabled().objectionTo(config.url);
    if (objection) throw invalidParams(urlField, objection);
    return this.#additions.run(taskId, async () => {
      const webhooks = await store.outbox.webhooks(taskId);
      // Clients repeat one nameless config on every message of a task, and mean one webhook.
      // In 0.3 its id is the task's.
      const implied = dialect ? taskId : webhooks.find(({ url }) => url === config.url)?.id;
      const target = { ...config, id: config.id ?? implied ?? newId(), dialect };
      const earlier = webhooks.find(({ id }) => id === target.id);
      if (!earlier && webhooks.length >= limits.maxPushConfigs) {
        const limit = `--max-push-configs (${limits.maxPushConfigs})`;
        throw invalidParams(urlField, `would take task ${taskId} over ${limit}; delete one first`);
      }
      const committed = await commit(target);
      // A restart repeats what is in flight, which is often the question that a message answers.
      if (earlier && !isUnchanged(earlier, target)) this.#deliveries.restart(taskId, target.id);
      else this.#deliveries.wake(taskId);
      return committed;
    });
  }
}
