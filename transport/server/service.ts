import { setTimeout as sleep } from 'node:timers/promises';
import type { Middleware } from 'koa';
import type { Task } from '../../machines/protocol/a2a.js';
import { A2AConfigError, messageOf } from '../../machines/protocol/errors.js';
import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import { type CardFields, cardFieldsOf } from '../../runtime/turn/agent-values.js';
import type { Agent, Content } from '../../runtime/agent.js';
import { systemClock } from '../../runtime/services/clock.js';
import { timeOrderedIds } from '../../runtime/services/ids.js';
import type { Operations } from '../../runtime/operations/operations.js';
import type { Operator } from '../../runtime/operator.js';
import type { Notifier } from '../../runtime/push/notifier.js';
import { Runtime } from '../../runtime/runtime.js';
import { Secrets } from '../../runtime/services/secrets.js';
import type { Logger, Services } from '../../runtime/services/services.js';
import { flushSpans } from '../../runtime/services/tracing.js';
import type { Binding } from '../../storage/binding.js';
import type { Home } from '../../storage/home.js';
import { keyedStore } from '../../storage/keyed/keyed-store.js';
import { MemoryKeyspace } from '../../storage/keyed/memory.js';
import type { Store } from '../../storage/store.js';
import { authenticatorOf } from '../auth/authentication.js';
import type { Authenticator } from '../auth/authenticator.js';
import { type CardSigner, cardSignerOf } from '../card/card-signer.js';
import { DEFAULT_NAME, DEFAULT_VERSION } from '../card/card.js';
import type { Backend } from '../http/exchange.js';
import { publicBaseUrl } from '../card/interfaces.js';
import { callbackUrlUnder } from '../http/callbacks.js';
import { type BindingChange, changeToAdopt } from './binding-change.js';
import { homeOf, isDurable } from './homes.js';
import { stderrLogger } from './log.js';
import { type Exposition, Metrics } from '../metrics/metrics.js';
import { routesOf } from '../http/routes.js';
import { fromDns } from '../push/names.js';
import { agentOf, type Servable } from './servable.js';
import type { Settings } from './settings.js';
import { flushLines } from './stderr-lines.js';

/** How long a request waits for a server that is starting. */
const START_WAIT_MS = 10_000;

export function bindingOf(agent: Agent, given: Settings['binding']): Binding {
  if (typeof given === 'string') return { binding: given };
  const facts = given ?? {
    name: agent.name ?? DEFAULT_NAME,
    version: agent.version ?? DEFAULT_VERSION,
  };
  return Object.fromEntries(
    Object.entries(facts).map(([name, fact]) => [
      name,
      typeof fact === 'string' ? fact : JSON.stringify(fact),
    ]),
  );
}

/** The services that are the same in every real run. */
export function systemServices(
  home?: Home,
): Pick<Services, 'clock' | 'newId' | 'bootId' | 'callbackUrl'> {
  const clock = home?.now ? { ...systemClock, now: home.now } : systemClock;
  const newId = timeOrderedIds(() => clock.now());
  return { clock, newId, bootId: newId(), callbackUrl: callbackUrlUnder(undefined) };
}

async function notifierOf({
  push,
  pushAllow,
  stallTimeoutMs,
}: Settings): Promise<Notifier | undefined> {
  if (!push) return undefined;
  const { HttpNotifier } = await import('../push/http-notifier.js');
  return new HttpNotifier(pushAllow, fromDns(stallTimeoutMs));
}

/**
 * An agent with its routes and its runtime, put together in the order that start-up needs:
 * `prepare` validates and locks, the routes hold their requests, and `start` recovers.
 */
export class Service implements Backend {
  readonly agent: CardFields;
  readonly settings: Settings;
  readonly authenticator: Authenticator;
  readonly signer?: CardSigner;
  readonly listening: Backend['listening'] = {};
  readonly log: Logger;
  readonly secrets: Secrets;
  readonly middleware: Middleware;
  readonly #agent: Agent;
  /** Aborts once the start is over, whether it worked or not. */
  readonly #starting = new AbortController();
  #home?: Home;
  #change?: BindingChange;
  #runtime?: Runtime;
  #measures?: Metrics;

  private constructor(
    agent: Agent,
    parts: Omit<Backend, 'agent' | 'listening' | 'started' | 'operations' | 'refusal'>,
  ) {
    this.#agent = agent;
    this.agent = cardFieldsOf(agent);
    this.settings = parts.settings;
    this.authenticator = parts.authenticator;
    this.signer = parts.signer;
    this.log = parts.log;
    this.secrets = parts.secrets;
    this.middleware = routesOf(this, {
      metrics: () => this.#metrics(),
      signals: () => this.#openRuntime().signals,
    });
  }

  /** Changes nothing that is stored. `rebindCommand` is the advice to give if the binding differs. */
  static async prepare(
    servable: Servable,
    settings: Settings,
    { rebindCommand, secrets = new Secrets() }: { rebindCommand?: string; secrets?: Secrets } = {},
  ): Promise<Service> {
    const agent = await agentOf(servable, secrets, { durable: isDurable(settings) });
    const log = settings.logger ?? (await stderrLogger(settings.logLevel));
    const authenticator = await authenticatorOf(settings, secrets, log);
    const { cardSigningKey } = settings;
    const signer = cardSigningKey === undefined ? undefined : await cardSignerOf(cardSigningKey);
    const service = new Service(agent, { settings, authenticator, signer, log, secrets });
    try {
      const home = (service.#home = await homeOf(settings, secrets));
      const binding = bindingOf(agent, settings.binding);
      service.#change = home && (await changeToAdopt(home, binding, settings, rebindCommand));
      return service;
    } catch (error) {
      service.abandon();
      throw error;
    }
  }

  async start(): Promise<void> {
    const { settings, log, secrets, authenticator } = this;
    const home = this.#home;
    if (settings.keepQueued && !home) log.warn({}, '--keep-queued needs --state-dir');
    if (settings.databaseUrl && this.agent.resumable && !settings.publicUrl) {
      log.warn({}, "without --public-url, a callback's URL names this replica alone");
    }
    // In memory, a turn that was left queued at shutdown would be lost with nobody told.
    const limits = {
      ...settings,
      keepQueued: home !== undefined && (settings.keepQueued || !!this.agent.resumable),
    };
    const { severalPrincipals } = authenticator;
    const notifier = await notifierOf(limits);
    const [agent, store] = [this.#agent, await this.#openStore()];
    const services = {
      agent,
      store,
      limits,
      log,
      secrets,
      severalPrincipals,
      notifier,
      callbackUrl: callbackUrlUnder(publicBaseUrl(this) ?? this.listening.url),
      inspect: limits.inspect,
    };
    const runtime = new Runtime({ ...systemServices(home), ...services });
    this.#measures = limits.metrics ? new Metrics() : undefined;
    this.#measures?.watch({ operator: runtime.operator, news: store.news, home });
    try {
      await runtime.start(() => this.#adoptChange());
    } catch (error) {
      await runtime.close(0);
      const message = `${home?.name} could not be recovered: ${messageOf(error)}`;
      throw new A2AConfigError(message, { cause: error });
    }
    this.#runtime = runtime;
    this.#starting.abort();
  }

  /** Lets go of a service that never started. */
  abandon(): void {
    void this.#home?.release();
    this.#starting.abort();
  }

  async started(callerLeft: AbortSignal): Promise<void> {
    if (this.#runtime) return;
    const signal = AbortSignal.any([callerLeft, this.#starting.signal]);
    await sleep(START_WAIT_MS, undefined, { signal }).catch(() => {});
    callerLeft.throwIfAborted();
    if (!this.#runtime) throw this.#notOpen();
  }

  operations(): Operations {
    return this.#openRuntime().operations;
  }

  /** Throws as `operations` does. It is no part of what a binding is handed. */
  operator(): Operator {
    return this.#openRuntime().operator;
  }

  /** Where the state is kept, in words. */
  get whereabouts(): string {
    return this.settings.stateDir ?? this.#home?.name ?? 'in memory';
  }

  refusal(): string | undefined {
    return this.#runtime ? this.#runtime.refusal : 'the server is starting';
  }

  async resume(taskId: string, message?: Content): Promise<Task> {
    return this.#openRuntime().resume(taskId, message);
  }

  async signal(taskId: string, name: string, value?: unknown): Promise<void> {
    await this.#openRuntime().signals.send(taskId, name, value);
  }

  async close(graceMs = this.settings.shutdownGraceMs): Promise<void> {
    await this.#runtime?.close(graceMs);
    await Promise.all([flushSpans(), flushLines()]);
  }

  #openRuntime(): Runtime {
    if (this.#runtime?.open) return this.#runtime;
    throw this.#notOpen();
  }

  #metrics(): Promise<Exposition> {
    if (this.#runtime?.open && this.#measures) return this.#measures.report();
    throw this.#notOpen();
  }

  #notOpen(): ProtocolError {
    return new ProtocolError('NOT_ACCEPTING_WORK', `${this.refusal()}; try again later`);
  }

  async #openStore(): Promise<Store> {
    if (!this.#home) return keyedStore(new MemoryKeyspace());
    const old = this.#change && this.#home.binding;
    return this.#home.open(old ?? bindingOf(this.#agent, this.settings.binding));
  }

  /** Late, so that a start which fails leaves the binding as it was, but before the new code runs. */
  async #adoptChange(): Promise<void> {
    if (!this.#change) return;
    await this.#home?.bind(bindingOf(this.#agent, this.settings.binding));
    const { changes, pausedTasks } = this.#change;
    this.log.info({ changes, pausedTasks }, 'adopted the changed agent');
  }
}
