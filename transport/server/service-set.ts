import { setTimeout as sleep } from 'node:timers/promises';
import type { Middleware } from 'koa';
import type { Task } from '../../machines/protocol/a2a.js';
import type { Content } from '../../runtime/agent.js';
import type { ErasureTarget } from '../../runtime/operations/erasure-plan.js';
import { Secrets } from '../../runtime/services/secrets.js';
import type { Logger } from '../../runtime/services/services.js';
import { flushSpans } from '../../runtime/services/tracing.js';
import type { Erased } from '../../storage/records.js';
import { authenticatorOf } from '../auth/authentication.js';
import type { Authenticator } from '../auth/authenticator.js';
import { type CardSigner, cardSignerOf } from '../card/card-signer.js';
import type { Front } from '../http/exchange.js';
import { BytesInFlight } from '../../runtime/memory/bytes-in-flight.js';
import { routesOf } from '../http/routes.js';
import { whoeverHasIt } from '../http/whoever-has-it.js';
import { type Exposition, Metrics } from '../metrics/metrics.js';
import { isDurable } from './homes.js';
import { stderrLogger } from './log.js';
import { agentOf } from './servable.js';
import { notOpen, Service } from './service.js';
import { checkIsForSet } from './set-homes.js';
import { about, type Member } from './set-members.js';
import type { Settings } from './settings.js';
import { flushLines } from './stderr-lines.js';

/** How long a request waits for a server that is starting. */
const START_WAIT_MS = 10_000;

/**
 * A server's agents and all that they share. An agent that is served alone is a set of one, with no
 * name. `prepare` validates and locks, the routes hold their requests, and `start` recovers.
 */
export class ServiceSet implements Front {
  readonly services: Service[] = [];
  readonly settings: Settings;
  readonly authenticator: Authenticator;
  readonly signer?: CardSigner;
  readonly listening: Front['listening'] = {};
  readonly inFlight: BytesInFlight;
  readonly log: Logger;
  readonly secrets: Secrets;
  /** Aborts once the start is over, whether it worked or not. */
  readonly #starting = new AbortController();
  readonly #metrics?: Metrics;
  #hasStarted = false;

  private constructor(
    parts: Pick<Front, 'settings' | 'authenticator' | 'signer' | 'log' | 'secrets'>,
  ) {
    const { settings, authenticator } = parts;
    this.settings = settings;
    this.authenticator = authenticator;
    this.signer = parts.signer;
    this.log = parts.log;
    this.secrets = parts.secrets;
    this.inFlight = new BytesInFlight(settings.maxBytesInFlight, authenticator.severalPrincipals);
    if (settings.metrics) this.#metrics = new Metrics();
  }

  /** Changes nothing that is stored. */
  static async prepare(
    members: Member[],
    settings: Settings,
    secrets = new Secrets(),
  ): Promise<ServiceSet> {
    const durable = isDurable(settings);
    const resolved = [];
    for (const member of members) {
      const agent = await about(member, () => agentOf(member.servable, secrets, { durable }));
      resolved.push({ ...member, agent });
    }
    const log = settings.logger ?? (await stderrLogger(settings.logLevel));
    const authenticator = await authenticatorOf(settings, secrets, log);
    const { cardSigningKey } = settings;
    const signer = cardSigningKey === undefined ? undefined : await cardSignerOf(cardSigningKey);
    if (members.some(({ name }) => name)) await checkIsForSet(settings, secrets);
    const set = new ServiceSet({ settings, authenticator, signer, log, secrets });
    try {
      for (const member of resolved) {
        set.services.push(await about(member, () => Service.prepare(set, member)));
      }
      return set;
    } catch (error) {
      await set.abandon();
      throw error;
    }
  }

  /** No agent runs, and no change is adopted, until all have recovered. */
  async start(): Promise<void> {
    try {
      for (const service of this.services) await service.open();
      for (const service of this.services) {
        const others = this.services.filter((other) => other !== service);
        await service.recover(others, this.#metrics);
      }
      await Promise.all(this.services.map((service) => service.begin()));
    } catch (error) {
      await this.abandon();
      throw error;
    }
    this.#hasStarted = true;
    this.#starting.abort();
  }

  /** Lets go of a set that never started. */
  async abandon(): Promise<void> {
    this.#starting.abort();
    await Promise.allSettled(this.services.map((service) => service.abandon()));
  }

  routes(): Middleware {
    return routesOf(this, this.services, () => this.#report());
  }

  async started(callerLeft: AbortSignal): Promise<void> {
    if (this.#hasStarted) return;
    const signal = AbortSignal.any([callerLeft, this.#starting.signal]);
    await sleep(START_WAIT_MS, undefined, { signal }).catch(() => {});
    callerLeft.throwIfAborted();
    if (!this.#hasStarted) throw notOpen(this.refusal());
  }

  /** It names no agent, since /healthz needs no credential. */
  refusal(): string | undefined {
    return this.services.map((service) => service.refusal()).find(Boolean);
  }

  resume(taskId: string, message?: Content): Promise<Task> {
    return whoeverHasIt(this.services, (service) => service.resume(taskId, message));
  }

  signal(taskId: string, name: string, value?: unknown): Promise<void> {
    return whoeverHasIt(this.services, (service) => service.signals().send(taskId, name, value));
  }

  async erase(target: ErasureTarget): Promise<Erased> {
    const all = { tasks: 0, sessions: 0 };
    for (const service of this.services) {
      const { tasks, sessions } = await service.erase(target);
      all.tasks += tasks;
      all.sessions += sessions;
    }
    return all;
  }

  /** One agent's failure to close cuts short no other's grace. */
  async close(graceMs = this.settings.shutdownGraceMs): Promise<void> {
    const closing = this.services.map((service) => service.close(graceMs));
    await Promise.allSettled(closing);
    await Promise.all([...closing, flushSpans(), flushLines()]);
  }

  #report(): Promise<Exposition> {
    const isOpen = this.services.every((service) => service.isOpen);
    if (isOpen && this.#metrics) return this.#metrics.report();
    throw notOpen(this.refusal());
  }
}
