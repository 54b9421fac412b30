import { once, setMaxListeners } from 'node:events';
import { createServer } from 'node:http';
import { type Duplex, duplexPair } from 'node:stream';
import Koa from 'koa';
import type { Agent } from '../runtime/agent.js';
import { deferred } from '../runtime/deferred.js';
import type { Identity } from '../runtime/operations/caller.js';
import { Runtime } from '../runtime/runtime.js';
import type { Services } from '../runtime/services/services.js';
import { cardFieldsOf } from '../runtime/turn/agent-values.js';
import { keyedStore } from '../storage/keyed/keyed-store.js';
import type { Keyspace } from '../storage/keyed/keyspace.js';
import type { Store } from '../storage/store.js';
import { type CalledBack, callbackUrlUnder } from '../transport/http/callbacks.js';
import type { Backend } from '../transport/http/exchange.js';
import { BytesInFlight } from '../runtime/memory/bytes-in-flight.js';
import { routesOf } from '../transport/http/routes.js';
import type { Settings } from '../transport/server/settings.js';
import type { ManualClock, Timers } from './clock.js';
import { type Mortality, mortalStore } from './mortal-store.js';

/** No such host can exist, so a callback's URL that is given to a real service reaches nobody. */
export const ORIGIN = 'https://agent.invalid';

/** A test says who it is. There is nobody to keep out. */
export const CALLER_HEADER = 'X-Test-Caller';

/** What outlasts a crash. */
export interface World extends Pick<Services, 'newId' | 'log' | 'secrets'> {
  rows: Keyspace;
  clock: ManualClock;
  settings: Settings;
}

/** One run of the server, from its start to its crash: the real runtime behind the real routes. */
export class Life {
  readonly runtime: Runtime;
  readonly death: AbortSignal;
  readonly died: Promise<unknown>;
  readonly #ending = new AbortController();
  readonly #store: Store;
  readonly #timers: Timers;
  readonly #calls = new Set<Promise<unknown>>();
  readonly #http = createServer();

  constructor(agent: Agent, world: World, fate: Pick<Mortality, 'crashAt' | 'die'>) {
    const { rows, settings, newId, log, secrets } = world;
    const death = (this.death = this.#ending.signal);
    setMaxListeners(0, death);
    this.died = once(death, 'abort');
    const { clock } = world;
    this.#timers = clock.newSet();
    this.#store = keyedStore(rows, { now: () => clock.now() });
    const began = (call: Promise<unknown>): void => {
      this.#calls.add(call);
      void Promise.allSettled([call]).then(() => this.#calls.delete(call));
    };
    const runtime = (this.runtime = new Runtime({
      agent,
      store: mortalStore(this.#store, { ...fate, death, began }),
      limits: { ...settings, keepQueued: settings.keepQueued || !!agent.resumable },
      severalPrincipals: false,
      clock: this.#timers,
      newId,
      bootId: newId(),
      log,
      secrets,
      callbackUrl: callbackUrlUnder(ORIGIN),
    }));

    const backend: Backend & CalledBack = {
      agent: cardFieldsOf(agent),
      settings,
      authenticator: {
        severalPrincipals: false,
        security: {},
        authenticate: ({ header }) =>
          JSON.parse(decodeURIComponent(header(CALLER_HEADER))) as Identity,
      },
      listening: {},
      inFlight: new BytesInFlight(settings.maxBytesInFlight, false),
      log,
      secrets,
      started: async () => {},
      operations: () => runtime.operations,
      signals: () => runtime.signals,
      refusal: () => runtime.refusal,
    };
    const metrics = (): never => {
      throw new Error('the test kit serves no metrics');
    };
    const app = new Koa().use(routesOf(backend, [backend], metrics));
    // All that is left for Koa to report is a connection that was cut.
    app.silent = true;
    const handle = app.callback();
    this.#http.on('request', (request, response) => void handle(request, response));
  }

  /** Resolves once tasks are recovered. What the start does after that may wait for the clock. */
  async start(): Promise<void> {
    const recovered = deferred();
    await Promise.race([
      recovered.promise,
      this.died,
      this.runtime.start(() => recovered.resolve()),
    ]);
  }

  get isUsingStore(): boolean {
    return this.#calls.size > 0;
  }

  /** A connection in memory. The server's death cuts it. */
  connect(): Duplex {
    const [near, far] = duplexPair();
    const cut = (): void => void near.destroy();
    this.death.addEventListener('abort', cut);
    near.once('close', () => {
      this.death.removeEventListener('abort', cut);
      far.destroy();
    });
    this.#http.emit('connection', far);
    return near;
  }

  /** Nothing is aborted or closed, as in a real crash. Resolves once the writes in flight have landed. */
  async kill(): Promise<void> {
    this.#ending.abort();
    this.#timers.stop();
    await this.#store.close();
  }

  /**
   * Aborts the signals of what the crash left running, which could keep the test's process alive.
   * The shutdown gets no further than that, since the store does not answer.
   */
  bury(): void {
    this.#timers.start();
    void this.runtime.close(0);
  }
}
