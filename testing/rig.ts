import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { stepViewsOf } from '../machines/step-view.js';
import { A2AConfigError } from '../machines/protocol/errors.js';
import type { Agent } from '../runtime/agent.js';
import { Lanes } from '../runtime/lanes.js';
import { currentAttempt } from '../runtime/steps/replay.js';
import { keyedStore } from '../storage/keyed/keyed-store.js';
import { type Commit, NEVER } from '../storage/records.js';
import type { Store } from '../storage/store.js';
import { Life, type World } from './life.js';
import type { Side } from './mortal-store.js';

/** Turns of the event loop in which nothing may happen before the runtime is taken to be at rest. */
const CALM_TICKS = 8;
const LOOK_AGAIN_MS = 1;
const CLOSING_STRIDE_MS = 100;

/** An agent on a disk in memory, through any number of crashes, and the time that passes for it. */
export class Rig {
  /** For reading. It is no server's, so no crash touches it. */
  readonly store: Store;
  /** Each is asked at every commit whether the server is to crash there. */
  readonly saboteurs = new Set<(commit: Commit) => Side | undefined>();
  readonly world: World;
  readonly #patienceMs: number;
  readonly #journeys = new Lanes(1);
  #agent: Agent;
  readonly #lives: Life[] = [];
  #starting: Promise<Life>;
  #isClosed = false;
  /** In real time: when the agent was last given something to do, or got somewhere. */
  #stirredAt = 0;
  /** The test's own actions: how many are under way, and how many have ended. */
  readonly #actions = { open: 0, ended: 0 };

  constructor(agent: Agent, world: World, patienceMs: number) {
    this.world = world;
    this.store = keyedStore(world.rows);
    this.#agent = agent;
    this.#patienceMs = patienceMs;
    this.#starting = this.#boot();
  }

  /** The server that is up, once there is one. */
  async life(): Promise<Life> {
    for (;;) {
      const life = await this.#starting;
      if (this.#isClosed) throw new A2AConfigError('this test agent was closed');
      if (!life.death.aborted) return life;
    }
  }

  /** Kills the server and starts the next, with other code if that is given. */
  crash(next = this.#agent): void {
    if (this.#isClosed) return;
    this.#agent = next;
    const latest = this.#lives.at(-1);
    if (latest?.death.aborted === false) this.#starting = latest.kill().then(() => this.#boot());
  }

  /** Does something of the test's, during which no time is skipped. */
  async act<T>(action: () => Promise<T>): Promise<T> {
    this.#actions.open++;
    try {
      return await action();
    } finally {
      this.#actions.open--;
      this.#actions.ended++;
    }
  }

  /** The same for something that sets the agent going, and resolves once that has come to rest. */
  stir<T>(action: () => Promise<T>): Promise<T> {
    return this.act(async () => {
      const result = await action();
      this.#stirredAt = performance.now();
      await this.settle();
      return result;
    });
  }

  /**
   * Resolves when nothing more can happen until the test does something. Code of the agent's that is
   * still running may be slow or may be stuck, and only patience tells which.
   */
  async settle(): Promise<void> {
    // A step that asks would be waiting for itself.
    if (currentAttempt.getStore()?.standing === 'open') return;
    for (let calm = 0; calm < CALM_TICKS; calm++) {
      await setImmediate();
      const life = await this.life();
      const isPatient = performance.now() - this.#stirredAt < this.#patienceMs;
      if (!isPatient || !(life.isUsingStore || (await this.#isAgentRunning(life)))) continue;
      calm = -1;
      await sleep(LOOK_AGAIN_MS);
    }
  }

  /** Stops at each time on the way at which something is due, and lets that take its course. */
  advance(timeAfter: (now: number) => number): Promise<void> {
    const { clock } = this.world;
    return this.#journeys.run('', async () => {
      await this.settle();
      const target = timeAfter(clock.now());
      while (clock.now() < target) {
        const next = Math.min(target, await this.#nextDue());
        await this.stir(async () => clock.set(next));
      }
    });
  }

  /**
   * Until `done`, skips the sleeps and retry delays that hold up a task. It leaves the clock to the
   * test for as long as that is doing something.
   */
  async hurry(taskId: string, done: AbortSignal): Promise<void> {
    while (!done.aborted) {
      const { ended } = this.#actions;
      await this.settle();
      const time = await this.#endOfRest(taskId);
      const isLeftAlone = this.#actions.open === 0 && this.#actions.ended === ended;
      if (time !== undefined && isLeftAlone && !done.aborted) await this.advance(() => time);
      else await sleep(LOOK_AGAIN_MS);
    }
  }

  /** Stops as a server does with no grace, so that the agent's signals are aborted. */
  async close(): Promise<void> {
    if (this.#isClosed) return;
    this.saboteurs.clear();
    const life = await this.life();
    this.#isClosed = true;
    for (const dead of this.#lives.slice(0, -1)) dead.bury();
    const { clock } = this.world;
    const closed = life.runtime.close(0).then(() => true);
    while (!(await Promise.race([closed, sleep(LOOK_AGAIN_MS)]))) {
      clock.set(clock.now() + CLOSING_STRIDE_MS);
    }
    await life.kill();
  }

  async #boot(): Promise<Life> {
    const crashAt = (commit: Commit): Side | undefined => {
      // Output is no progress, or an agent that streams for ever would be waited for as long.
      if (commit.steps || commit.receipt || !commit.task.seat) this.#stirredAt = performance.now();
      return Array.from(this.saboteurs, (ask) => ask(commit)).find(Boolean);
    };
    const die = (): void => {
      if (!life.death.aborted) this.crash();
    };
    const life = new Life(this.#agent, this.world, { crashAt, die });
    this.#lives.push(life);
    this.#stirredAt = performance.now();
    await life.start();
    return life;
  }

  #holders({ runtime }: Life): string[] {
    const { sessions } = runtime.operator.activity();
    return sessions.flatMap(({ state, holder }) => (state === 'running' && holder) || []);
  }

  async #isAgentRunning(life: Life): Promise<boolean> {
    const delays = await Promise.all(this.#holders(life).map((id) => this.#endOfDelay(id)));
    return delays.includes(undefined);
  }

  /** A turn keeps its slot through a short retry delay, although none of its code runs. */
  async #endOfDelay(taskId: string): Promise<number | undefined> {
    const record = await this.store.tasks.get(taskId);
    const steps = record ? stepViewsOf(record, await this.store.tasks.steps(taskId)) : [];
    if (steps.some(({ kind, state }) => kind === 'step' && state === 'running')) return undefined;
    const { clock } = this.world;
    const times = steps.flatMap(({ until, endedAt }) => (endedAt === undefined && until) || []);
    return clock.deadlines.find((at) => at > clock.now() && times.includes(at));
  }

  /** When the task can go on, if time is all that it needs. */
  async #endOfRest(taskId: string): Promise<number | undefined> {
    const record = await this.store.tasks.get(taskId);
    if (!record) return undefined;
    const { seat, wakeAt = NEVER, snapshot } = record;
    if (seat) {
      const { holder } = await this.store.sessions.get(record);
      return holder ? this.#endOfDelay(holder) : undefined;
    }
    const { callbacks = [], ask } = snapshot.context.waits ?? {};
    return wakeAt < NEVER && callbacks.length === 0 && !ask ? wakeAt : undefined;
  }

  async #nextDue(): Promise<number> {
    const { clock, settings } = this.world;
    const [waiter] = await this.store.upkeep.waiters({ limit: 1 });
    const [pause] = await this.store.upkeep.pauses({ limit: 1 });
    const expiry = (pause?.statusAt ?? Infinity) + (settings.pauseTimeoutMs || Infinity);
    const times = [...clock.deadlines, waiter?.wakeAt ?? Infinity, expiry];
    return Math.min(...times.filter((time) => time > clock.now()));
  }
}
