import { A2AConfigError, messageOf, propertyOf, quote } from '../machines/protocol/errors.js';
import type { StepEntry } from '../machines/step-log.js';
import type { StepView } from '../machines/step-view.js';
import type { Agent, Content } from '../runtime/agent.js';
import type { Runtime } from '../runtime/runtime.js';
import { timeOrderedIds } from '../runtime/services/ids.js';
import { Secrets } from '../runtime/services/secrets.js';
import { abandonOf, cardFieldsOf } from '../runtime/turn/agent-values.js';
import { MemoryKeyspace } from '../storage/keyed/memory.js';
import type { Commit } from '../storage/records.js';
import { identityIn, type SignedIn } from '../transport/auth/own-sign-in.js';
import { remoteOf } from '../transport/client/connect.js';
import type { InvokeOptions, Remote, Schema } from '../transport/client/remote.js';
import { CALLBACKS_PATH } from '../transport/http/callbacks.js';
import { agentOf, type Servable } from '../transport/server/servable.js';
import { ManualClock } from './clock.js';
import { ORIGIN } from './life.js';
import type { Side } from './mortal-store.js';
import { millisecondsOf, type TestOptions, type TestSettings } from './options.js';
import { testSettingsOf, withModel } from './options.js';
import { Rig } from './rig.js';
import { reportOn, type TaskReport } from './task-report.js';
import { exchange, RigCaller } from './wire.js';

type SendOptions = InvokeOptions<Schema | undefined>;

/** The client's methods, and two that never throw for the way in which a task ends. */
export interface TestCaller extends Omit<Remote, 'close'> {
  /** Sends a message, and resolves once its task has ended, asks or waits. */
  send(content: Content, options?: SendOptions): Promise<TaskReport>;
  /** The same, for the answer to a task's question. */
  answer(taskId: string, content: Content, options?: SendOptions): Promise<TaskReport>;
}

/** What sets the agent going resolves once that has gone as far as it can. */
export interface TestAgent extends TestCaller {
  readonly clock: {
    now(): Date;
    /** By milliseconds, or by text such as `90s` or `3d`. All that falls due happens, in order. */
    advance(by: number | string): Promise<void>;
  };
  /** Another caller, such as `user:bob`. The test itself is `user:test`, with no role. */
  as(principal: string, has?: Omit<SignedIn, 'principal'>): TestCaller;

  task(taskId: string): Promise<TaskReport>;
  steps(taskId: string): Promise<StepView[]>;

  /** Gives a value to the task's callback of this name, as `server.signal` does. */
  signal(taskId: string, name: string, value?: unknown): Promise<TaskReport>;
  /** POSTs JSON to a callback's URL, as an outside system does. It may be called inside a step. */
  deliver(url: string, body?: unknown): Promise<void>;
  /** Gives an `auth_required` task its credential, as `server.resume` does. */
  resume(taskId: string, message?: Content): Promise<TaskReport>;

  /** Kills the server at once and starts it again, with the `next` version of the agent if given. */
  crash(next?: Servable): Promise<void>;
  /** Has the server crash when this step has next done its work, before its outcome is stored. */
  crashIn(step: string): void;

  /** Aborts what still runs, and calls the agent's `close`. */
  close(): Promise<void>;
}

/** Agents as a rig runs them. They outlast its crashes and its end, until they are closed here. */
export class Cast {
  readonly secrets = new Secrets();
  readonly #agents: Agent[] = [];

  async add(servable: Servable, { model }: TestSettings): Promise<Agent> {
    const agent = await agentOf(withModel(servable, model), this.secrets, { durable: true });
    const fields = cardFieldsOf(agent);
    this.#agents.push(agent);
    return { ...fields, run: (turn) => agent.run(turn), abandon: abandonOf(agent) };
  }

  async close(): Promise<void> {
    for (const agent of new Set(this.#agents.splice(0))) await agent.close?.();
  }
}

export function rigFor(agent: Agent, { secrets }: Cast, given: TestSettings): Rig {
  const { now, patienceMs, log, settings } = given;
  const [rows, clock] = [new MemoryKeyspace(), new ManualClock(now)];
  const newId = timeOrderedIds(Date.now);
  return new Rig(agent, { rows, clock, settings, newId, log, secrets }, patienceMs);
}

/** Whether the entry is the outcome of an attempt at this step. */
function concludes(entry: StepEntry, step: string): boolean {
  const isOutcome = entry.type === 'faltered' || entry.type === 'ended';
  if (!isOutcome || (entry.type === 'ended' && entry.outcome.type === 'doubt')) return false;
  return entry.step.replace(/^\d+ \d+ /, '') === step;
}

/** Without an id an answer would start a task of its own, and a whole report is easily given for one. */
function idFor(method: string, given: unknown): string {
  if (typeof given === 'string' && given) return given;
  throw new A2AConfigError(
    `${method} takes a task's id first, not ${given === '' ? 'empty text' : typeof given}`,
  );
}

/** Asks the runtime as a host program does, and again if a crash has lost that. */
async function tell(
  rig: Rig,
  ask: (runtime: Runtime) => Promise<unknown>,
  isLost: () => Promise<boolean>,
): Promise<void> {
  for (;;) {
    const { runtime, death, died } = await rig.life();
    await rig.stir(() => Promise.race([ask(runtime), died]));
    if (!death.aborted || !(await isLost())) return;
  }
}

async function deliver(rig: Rig, url: string, value: unknown): Promise<void> {
  if (typeof url !== 'string' || !url.startsWith(`${ORIGIN}${CALLBACKS_PATH}/`)) {
    throw new A2AConfigError(
      `deliver takes the url of a callback, not ${quote(String(url))}; ` +
        'to go by its name, use signal(taskId, name, value)',
    );
  }
  const headers = { 'Content-Type': 'application/json' };
  const request = { method: 'POST', url: new URL(url), headers } as const;
  const first = await rig.life();
  const { life, response, body } = await exchange(rig, { ...request, body: JSON.stringify(value) });
  // The server that crashed had stored it, and the task has finished since.
  const wasTaken = life !== first && response.statusCode === 404;
  if (response.statusCode === 200 || wasTaken) return;
  const reason = propertyOf(propertyOf(JSON.parse(String(body)), 'error'), 'message');
  throw new A2AConfigError(
    `the callback was answered ${response.statusCode}: ${messageOf(reason)}`,
  );
}

export function testAgentOn(rig: Rig, cast: Cast, settings: TestSettings): TestAgent {
  const { store } = rig;
  const callers: RigCaller[] = [];
  const armed = new Map<unknown, string>();

  const task = (taskId: string): Promise<TaskReport> =>
    rig.act(() => rig.settle().then(() => reportOn(store, taskId)));

  function as(principal: string, has: Omit<SignedIn, 'principal'> = {}): TestCaller {
    const caller = new RigCaller(rig, { ...identityIn({ ...has, principal }), principal });
    callers.push(caller);
    const remote = remoteOf(caller);
    const send: TestCaller['send'] = async (content, options) => {
      const sent = await rig.stir(() => remote.startTask(content, options));
      return reportOn(store, 'task' in sent ? sent.task.id : (sent.message.taskId ?? ''));
    };
    return {
      ...remote,
      send,
      approve: (...given) => rig.stir(() => remote.approve(...given)),
      deny: (...given) => rig.stir(() => remote.deny(...given)),
      answerApproval: (...given) => rig.stir(() => remote.answerApproval(...given)),
      answer: async (taskId, content, options) =>
        send(content, { ...options, taskId: idFor('answer', taskId) }),
    };
  }

  return {
    ...as('user:test'),
    as,
    clock: {
      now: () => new Date(rig.world.clock.now()),
      async advance(by) {
        const ms = millisecondsOf('the time to advance by', by);
        await rig.act(() => rig.advance((now) => now + ms));
      },
    },
    task: async (taskId) => task(idFor('task', taskId)),
    steps: async (taskId) => (await task(idFor('steps', taskId))).steps,

    async signal(taskId, name, value) {
      idFor('signal', taskId);
      const signals = async (): Promise<number> =>
        (await store.tasks.steps(taskId)).filter(({ type }) => type === 'signal').length;
      const before = await signals();
      const isLost = async (): Promise<boolean> => (await signals()) === before;
      await tell(rig, (to) => to.signals.send(taskId, name, value), isLost);
      return reportOn(store, taskId);
    },
    deliver: (url, body) => rig.stir(() => deliver(rig, url, body)),
    async resume(taskId, message) {
      idFor('resume', taskId);
      // A credential is never stored, so a resumable task asks for it again after a crash.
      const isAsking = async (): Promise<boolean> =>
        (await store.tasks.get(taskId))?.state === 'TASK_STATE_AUTH_REQUIRED';
      await tell(rig, (to) => to.resume(taskId, message), isAsking);
      return reportOn(store, taskId);
    },

    crash: (next) => rig.stir(async () => rig.crash(next && (await cast.add(next, settings)))),
    crashIn(step) {
      const saboteur = ({ steps = [] }: Commit): Side | undefined => {
        const isFirst = [...armed].find(([, name]) => name === step)?.[0] === saboteur;
        if (!isFirst || !steps.some((entry) => concludes(entry, step))) return undefined;
        // Later, or a second call for the same step would be used up by this very commit.
        queueMicrotask(() => [rig.saboteurs, armed].forEach((all) => all.delete(saboteur)));
        return 'before';
      };
      rig.saboteurs.add(saboteur);
      armed.set(saboteur, step);
    },

    async close() {
      await Promise.all(callers.map((caller) => caller.close()));
      await rig.close();
      const [missed] = armed.values();
      armed.clear();
      if (missed === undefined) return;
      throw new A2AConfigError(`crashIn(${quote(missed)}) never fell: no step of that name ended`);
    },
  };
}

/**
 * Runs an agent or a profile on the real runtime, with no socket or disk, and on a clock of its own.
 *
 * @example
 * const agent = await testAgent(refunds);
 * const { id } = await agent.send('A-17');
 * await agent.answer(id, 'yes');
 * await agent.crash();
 * await agent.clock.advance('1d');
 * assert.equal((await agent.task(id)).text, 'Refunded');
 */
export async function testAgent(servable: Servable, options: TestOptions = {}): Promise<TestAgent> {
  const settings = testSettingsOf(options);
  const cast = new Cast();
  const rig = rigFor(await cast.add(servable, settings), cast, settings);
  await rig.life();
  const agent = testAgentOn(rig, cast, settings);
  return { ...agent, close: () => agent.close().finally(() => cast.close()) };
}
