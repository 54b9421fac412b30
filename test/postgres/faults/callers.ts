/** Callers who see each task to its end, whatever happens, and write down all that they are told. */
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import { A2ARemoteTaskError, A2ATaskPausedError, connect } from '../../../index.js';
import { isCutOff } from '../../faults/kill-load.js';
import { CALLERS, draw, ENV, isFinished, pick } from '../../faults/kill-rig.js';
import { brief, type Events, message, stateOf } from '../../support/rpc.js';
import { clientAt, type Cluster } from './cluster.js';

const KINDS = {
  plain: ['quick', 'quick', 'ask'],
  resumable: ['quick', 'sleep', 'ask', 'callback'],
};
/** `resend` is through `connect()`. `copies` is three times at once. */
const WAYS = ['blocking', 'immediate', 'streaming', 'copies', 'resend'] as const;
const PAUSE_MS = 400;
const MOST_OPEN = 150;

export interface Errand {
  name: string;
  kind: string;
  caller: string;
  contextId?: string;
  way: (typeof WAYS)[number];
  hasWebhook: boolean;
  cancels: boolean;
  /** In the order of all sends and first answers. */
  sentAt: number;
  admittedAt?: number;
  /** Each task that the caller was shown, and each stream event with its number. */
  shown: any[];
  heard: any[];
}

export const describe = ({ shown, heard, ...errand }: Errand) =>
  JSON.stringify({
    ...errand,
    taskId: shown[0]?.id,
    shown: shown.map(stateOf),
    heard: heard.map(brief),
  });

const OUTAGE = /NOT_ACCEPTING_WORK|STORAGE_UNAVAILABLE|BAD_GATEWAY/;

/** Tries until there is an answer. An error that tells of no outage is a failure. */
export async function insist<T>(attempt: () => Promise<T>): Promise<T> {
  for (let ms = 20; ; ms = Math.min(2 * ms, 1000)) {
    try {
      return await attempt();
    } catch (error) {
      if (!isCutOff(error) && !OUTAGE.test(String(error))) throw error;
      await sleep(ms);
    }
  }
}

const unless =
  (reason: string, isExpected = true) =>
  (error: unknown) => {
    if (!isExpected || !String(error).includes(reason)) throw error;
  };

async function* eventsOf(stream: Events) {
  for (let event = await stream.next(); event; event = await stream.next()) {
    if (event.error) throw new Error(JSON.stringify(event.error));
    yield event;
  }
}

/** The load of one round. Errands begin at a steady pace, however long the earlier ones take. */
export class Callers {
  readonly errands: Errand[] = [];
  readonly errors: Error[] = [];
  readonly contexts: string[];
  /** What is not over yet, each with words for it. */
  readonly open = new Map<Promise<void>, () => string>();
  readonly #cluster: Cluster;
  readonly #round: number;
  readonly #pace = setInterval(() => this.open.size < MOST_OPEN && this.begin(), PAUSE_MS);
  readonly #remotes;
  #moments = 0;

  constructor(cluster: Cluster, round: number) {
    this.#cluster = cluster;
    this.#round = round;
    this.contexts = Array.from({ length: 6 }, (_, index) => `${round}-${index}`);
    Object.assign(process.env, { ALICE: ENV.ALICE, BOB: ENV.BOB });
    this.#remotes = new Map(
      CALLERS.map((caller) => {
        const auth = { scheme: 'bearer', tokenEnv: caller.toUpperCase() } as const;
        return [caller, connect({ endpoint: cluster.url, auth, resend: true })];
      }),
    );
    cluster.bank.answer = ({ body }) => (
      this.#track(() => `${body.name}'s callback`, this.#settle(body)),
      204
    );
    onTestFinished(() => this.close());
  }

  begin(choices: Partial<Errand> = {}) {
    const way = choices.way ?? pick(WAYS);
    const errand: Errand = {
      name: `${this.#round}e${this.errands.length}`,
      kind: pick(KINDS[this.#cluster.agent]),
      caller: pick(CALLERS),
      contextId: pick([undefined, pick(this.contexts), pick(this.contexts)]),
      way,
      hasWebhook: way !== 'resend' && draw(3) === 0,
      cancels: way !== 'resend' && draw(6) === 0,
      sentAt: this.#moments++,
      shown: [],
      heard: [],
      ...choices,
    };
    this.errands.push(errand);
    this.#track(
      () => describe(errand),
      way === 'resend' ? this.#invoke(errand) : this.#carry(errand),
    );
    return errand;
  }

  burst() {
    for (let count = 0; count < 20; count++) this.begin();
  }

  stop() {
    clearInterval(this.#pace);
  }

  async close() {
    this.stop();
    await Promise.all([...this.#remotes.values()].map((remote) => remote.close()));
  }

  #track(what: () => string, work: Promise<void>) {
    const tracked = work
      .catch((error) => void this.errors.push(new Error(what(), { cause: error })))
      .finally(() => this.open.delete(tracked));
    this.open.set(tracked, what);
  }

  #show(errand: Errand, task) {
    errand.admittedAt ??= this.#moments++;
    errand.shown.push(task);
  }

  /** It may learn that the task has failed, and meets no other error. */
  async #invoke(errand: Errand) {
    const { name, kind, caller, contextId } = errand;
    const remote = this.#remotes.get(caller)!;
    const onEvent = () => (errand.admittedAt ??= this.#moments++);
    const { task } = await remote
      .invoke(`${name} ${kind}`, { contextId, onEvent })
      .catch((error) => {
        if (!(error instanceof A2ATaskPausedError)) throw error;
        return remote.continueTask(error.taskId!, `${name} answer`);
      })
      .catch((error) => {
        if (!(error instanceof A2ARemoteTaskError)) throw error;
        return error;
      });
    this.#show(errand, task);
  }

  async #carry(errand: Errand) {
    const { name, kind, contextId, hasWebhook } = errand;
    const webhook = hasWebhook ? { url: this.#cluster.webhooks.url } : undefined;
    await this.#send(errand, message(`${name} ${kind}`, { contextId }), webhook);
    await Promise.all([this.#follow(errand), errand.cancels && this.#cancel(errand)]);
  }

  async #send(errand: Errand, message: object, taskPushNotificationConfig?: object) {
    const { way } = errand;
    const client = clientAt(this.#cluster.url, errand.caller);
    const configuration = { returnImmediately: way !== 'blocking', taskPushNotificationConfig };
    const send = async () => {
      const params = { message, configuration };
      if (way !== 'streaming')
        return this.#show(errand, (await client.result('SendMessage', params)).task);
      for await (const event of eventsOf(await client.events('SendStreamingMessage', params))) {
        if (event.result.task) this.#show(errand, event.result.task);
        else errand.heard.push(event);
      }
    };
    await Promise.all(Array.from({ length: way === 'copies' ? 3 : 1 }, () => insist(send)));
  }

  /** Reads the whole log, from wherever the last stream broke off, and answers what is asked. */
  async #follow(errand: Errand) {
    const { name, caller, shown, heard } = errand;
    const client = clientAt(this.#cluster.url, caller);
    const taskId = shown[0].id;
    let last = 0;
    await insist(async () => {
      for await (const event of eventsOf(await client.subscribe(taskId, String(last)))) {
        assert.equal(Number(event.eventId), ++last, 'a stream has each event once, in order');
        heard.push(event);
        if (brief(event) !== 'input_required') continue;
        await this.#send(errand, message(`${name} answer`, { taskId })).catch(
          unless('UNSUPPORTED_OPERATION', errand.cancels),
        );
      }
    });
    assert(isFinished(heard.at(-1).result.statusUpdate), 'a stream ends with its task');
  }

  async #cancel(errand: Errand) {
    const client = clientAt(this.#cluster.url, errand.caller);
    await sleep(draw(100));
    await insist(() => client.cancel(errand.shown[0].id)).then(
      (task) => this.#show(errand, task),
      unless('TASK_NOT_CANCELABLE'),
    );
  }

  /** The bank's answer to an order, and then another that must not count. */
  async #settle({ url, name }) {
    await sleep(draw(100));
    for (const value of [`${name} settled`, `${name} settled again`]) {
      await insist(async () => {
        const headers = { 'content-type': 'application/json' };
        const answer = await fetch(url, { method: 'POST', headers, body: JSON.stringify(value) });
        const text = await answer.text();
        if (!answer.ok && answer.status !== 404) throw new Error(text);
      });
    }
  }
}
