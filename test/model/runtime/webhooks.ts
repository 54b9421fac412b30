/** The receivers of webhooks, and what they may be sent. */
import assert from 'node:assert/strict';
import { type Notifier, ReceiverGone } from '../../../runtime/push/notifier.js';
import type { Store } from '../../../storage/store.js';
import type { Write } from './disk.js';
import type { Model, ModelTask, ModelWebhook } from './model.js';
import { EMPTY_VIEW, onTheWire, withResponse } from './view.js';

export type Reply = 'accepts' | 'refuses' | 'is gone';

interface Surroundings {
  readonly callers: { open: { taskId?: string; webhook?: string }[] };
  pause(label: string): Promise<void>;
  violated(error: unknown): void;
}

const [FIRST_RETRY_MS, LAST_RETRY_MS] = [250, 60_000];

/** The longest that its sender may rest before it tries again. */
export const pauseOf = ({ failures }: ModelWebhook) =>
  Math.min(FIRST_RETRY_MS * 2 ** (failures - 1), LAST_RETRY_MS);

export const webhooksOf = (task: ModelTask) => [...task.webhooks.values()].filter(({ url }) => url);

/** Whether the disk says that a webhook is behind, which keeps the task from retention. */
export const isOwed = (task: ModelTask) =>
  webhooksOf(task).some(({ noted, isGivenUp }) => !isGivenUp && noted < task.log.length);

/** Whether a receiver still has a right to an event that it has not accepted. */
export const isAwaited = (task: ModelTask) =>
  webhooksOf(task).some(({ heard, mayGiveUp }) => !mayGiveUp && heard < task.log.length);

/** Each post is checked as it is sent. */
export class Receivers implements Notifier {
  /** To the next posts, one each. */
  replies: Reply[] = [];
  readonly #model: Model;
  readonly #world: Surroundings;

  constructor(model: Model, world: Surroundings) {
    this.#model = model;
    this.#world = world;
  }

  objectionTo() {
    return undefined;
  }

  async close() {}

  async notify(target, { id, response }, signal: AbortSignal) {
    const model = this.#model;
    signal.throwIfAborted();
    const update = response.statusUpdate ?? response.artifactUpdate;
    const task = model.tasks.get(response.task?.id ?? update.taskId)!;
    const webhook = task.webhooks.get(target.id)!;
    try {
      this.#check(task, webhook, target.url, id, response);
    } catch (error) {
      this.#world.violated(error);
    }
    const post = { boot: model.boot, signal, lostNotes: webhook.lostNotes };
    Object.assign(webhook, { inFlight: post, restingSince: undefined });
    await this.#world.pause('a receiver replies');
    if (webhook.inFlight === post) webhook.inFlight = undefined;

    const reply = this.replies.shift() ?? 'accepts';
    model.tally.add(`receiver ${reply}`);
    if (reply === 'accepts') {
      webhook.accepted.set(id, post);
      webhook.heard = Math.max(webhook.heard, id);
      if (!signal.aborted) webhook.failures = 0;
      return;
    }
    webhook.failures++;
    webhook.firstFailedAt ??= model.now;
    webhook.mayGiveUp ||=
      reply === 'is gone' || model.isPast(webhook.firstFailedAt, model.limits.pushRetryWindowMs);
    throw reply === 'is gone' ? new ReceiverGone() : new Error('the receiver refused');
  }

  /** A write is on disk. A commit's events are in the model by now. */
  landed({ method, args, commit }: Write, answer: unknown) {
    const task = this.#model.tasks.get(commit?.task.taskId ?? args[0])!;
    if (commit?.webhook) this.#put(task, commit.webhook, task.log.length - commit.events.length);
    if (method === 'put' && answer) this.#put(task, args[1], task.log.length);
    const removed = method === 'remove' && task.webhooks.get(args[1]);
    if (removed) removed.url = undefined;
  }

  /** The place of a webhook could not be noted, so its sender goes back, after any pause. */
  failed({ method, args: [taskId, from] }: Write) {
    if (method !== 'advance') return;
    const webhook = this.#model.tasks.get(taskId)!.webhooks.get(from.id)!;
    webhook.lostNotes++;
    Object.assign(webhook, { failures: Infinity, restingSince: undefined });
  }

  /** With nothing in flight, a webhook is behind only for the pause that its failures have earned. */
  auditRest() {
    const model = this.#model;
    if (model.stopping) return;
    for (const task of model.kept) {
      for (const webhook of webhooksOf(task)) {
        if (webhook.isGivenUp || webhook.noted === task.log.length) continue;
        const isResting = !model.isPast((webhook.restingSince ??= model.now), pauseOf(webhook));
        assert(webhook.failures > 0 && isResting, `a webhook keeps up with the disk: ${task.id}`);
      }
    }
  }

  #put(task: ModelTask, { id, url }, after: number) {
    const fresh = { heard: 0, noted: 0, failures: 0, lostNotes: 0, accepted: new Map() };
    const webhook = task.webhooks.get(id) ?? fresh;
    if ('url' in webhook && webhook.url) this.#model.tally.add('webhook replaced');
    else webhook.heard = after;
    task.webhooks.set(id, Object.assign(webhook, { url }));
  }

  #check(task: ModelTask, webhook: ModelWebhook, url: string, id: number, response) {
    const model = this.#model;
    const before = task.log[id - 2]?.view ?? EMPTY_VIEW;
    const view = withResponse(before, onTheWire(response));
    assert.deepEqual(view, task.log[id - 1]?.view, `a post is of what is on disk: ${task.id}`);
    assert(id <= webhook.heard + 1, `a webhook skips no event: ${task.id} has ${webhook.heard}`);
    const isChanging = this.#world.callers.open.some((c) => c.taskId === task.id && c.webhook);
    assert(url === webhook.url || isChanging, `nothing goes to a webhook as it was: ${task.id}`);
    assert(!webhook.isGivenUp || isChanging, `nothing goes to one that was given up: ${task.id}`);

    const isAlive = (post) => post?.boot === model.boot && !post.signal.aborted;
    assert(!isAlive(webhook.inFlight), `a webhook has one sender at a time: ${task.id}`);
    const earlier = webhook.accepted.get(id);
    if (earlier) model.tally.add('post repeated');
    const isNeedless = isAlive(earlier) && earlier!.lostNotes === webhook.lostNotes;
    assert(!isNeedless || isChanging, `a post is repeated only for a cause: ${task.id}, ${id}`);
  }
}

export async function auditWebhooks(model: Model, store: Store, task: ModelTask) {
  if (task.webhooks.size === 0) return;
  const stored = await store.outbox.webhooks(task.id);
  assert.deepEqual(
    new Map(stored.map(({ id, url }) => [id, url])),
    new Map([...task.webhooks].flatMap(([id, { url }]) => (url ? [[id, url] as const] : []))),
    `the disk holds exactly the webhooks that were set: ${task.id}`,
  );
  for (const { id, delivered, abandoned = false } of stored) {
    const webhook = task.webhooks.get(id)!;
    assert(delivered <= webhook.heard, `only what was accepted is noted: ${task.id}`);
    assert(!abandoned || webhook.mayGiveUp, `a webhook is given up only for a cause: ${task.id}`);
    if (abandoned) model.tally.add('webhook given up');
    Object.assign(webhook, { noted: delivered, isGivenUp: abandoned });
  }
}
