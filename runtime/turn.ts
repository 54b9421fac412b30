import { setImmediate } from 'node:timers/promises';
import { type Message, type Task, textOf } from '../machines/a2a.js';
import { messageOf } from '../machines/errors.js';
import { type Report, say } from '../machines/task.js';
import type { Carry, Checkpoint, SessionId } from '../storage/store.js';
import { artifactInputOf, partsOf } from './agent-values.js';
import type { Turn, TurnRequest } from './agent.js';
import { ChosenEnding, outcomeOf } from './ending.js';
import type { Attachments } from './journal.js';
import { copyJsonObject } from './json.js';
import { Outputs } from './outputs.js';
import { readTask, recordOf } from './reading.js';
import type { Services } from './services.js';
import { SessionDraft } from './session-draft.js';

export interface TaskIdentity extends SessionId {
  taskId: string;
}

/** What starts a turn. It is never stored for a later run: nothing is replayed. */
export interface Call {
  message: Message;
  request: TurnRequest;
}

/** The task, as its turn sees it. */
export interface TurnOutlet {
  report(report: Report): void;
  /** Resolves when there is room for more output. */
  room(): Promise<void>;
  flushed(): Promise<void>;
}

/** Error messages become status messages, and some errors quote a whole response. */
const MAX_ERROR_CHARS = 4000;

/** One call of the agent's `run`, and the `turn` object that it is given. */
export class TurnRun {
  /** What to commit beside the task, should the chart accept how the turn ended. */
  saved: Attachments = {};
  /** The stack of what the agent threw, for the log. */
  stack?: string;
  /** Settles when `run` does, which may be long after the turn was ended for it. */
  running?: Promise<void>;

  readonly #services: Services;
  readonly #identity: TaskIdentity;
  readonly #outlet: TurnOutlet;
  readonly #abort = new AbortController();
  #over = false;

  constructor(services: Services, identity: TaskIdentity, outlet: TurnOutlet) {
    this.#services = services;
    this.#identity = identity;
    this.#outlet = outlet;
  }

  start(number: number, call: Call): void {
    this.running = this.#run(number, call);
  }

  /** Tells an agent that still runs to stop. Whatever it does from here on is ignored. */
  end(): void {
    this.#over = true;
    if (this.running) this.#abort.abort();
  }

  async #run(number: number, call: Call): Promise<void> {
    const { agent, store, limits, newId } = this.#services;
    try {
      const checkpoint = await store.checkpoint(this.#identity);
      const carry = number > 1 ? await store.carry(this.#identity.taskId) : undefined;
      if (this.#over) return;
      const session = new SessionDraft(
        store,
        this.#identity,
        checkpoint,
        limits.maxCheckpointBytes,
      );
      const outputs = new Outputs(number, carry, limits.maxResponseBytes, newId);
      const turn = this.#turn(call, checkpoint, carry, session, outputs);
      const returned: unknown = await agent.run(turn);
      if (this.#over) return;
      const { report, ...saved } = outcomeOf(returned, outputs);
      if (report.type !== 'reject')
        this.saved = { ...saved, checkpoint: session.change(turn.state) };
      this.running = undefined;
      this.#outlet.report(report);
    } catch (error) {
      this.running = undefined;
      this.#fail(error);
    } finally {
      this.running = undefined;
    }
  }

  #fail(error: unknown): void {
    if (this.#over) return;
    const { secrets } = this.#services;
    this.stack = secrets.stackOf(error);
    const message = secrets.redact(messageOf(error)).slice(0, MAX_ERROR_CHARS);
    this.#outlet.report({ type: 'fail', note: say(message || 'The agent failed.') });
  }

  /**
   * A mistake fails the task and is not thrown: agents call `turn` from timers and listeners too,
   * where a throw would end the process and every other task with it.
   */
  #attempt(step: () => Report | void): void {
    if (this.#over) return;
    try {
      const report = step();
      if (report) this.#outlet.report(report);
    } catch (error) {
      this.#fail(error);
    }
  }

  #room(): Promise<void> {
    // An agent that writes in a loop and ignores its signal must still let the server breathe.
    return this.#over ? setImmediate() : this.#outlet.room();
  }

  async #task(): Promise<Task> {
    const { store } = this.#services;
    await this.#outlet.flushed();
    return readTask(store, await recordOf(store, this.#identity.principal, this.#identity.taskId));
  }

  #turn(
    { message, request }: Call,
    checkpoint: Checkpoint,
    carry: Carry | undefined,
    session: SessionDraft,
    outputs: Outputs,
  ): Turn {
    return {
      ...this.#identity,
      text: textOf(message.parts),
      message,
      request,
      signal: this.#abort.signal,
      outputSchema: undefined,
      memo: carry?.memo,

      state: checkpoint.state,
      history: (options) => session.history(options?.last),
      remember: (...items) => this.#attempt(() => session.remember(items)),

      task: () => this.#task(),
      setMetadata: (metadata) =>
        this.#attempt(() => ({ type: 'annotate', metadata: copyJsonObject(metadata, 'metadata') })),
      progress: (content) =>
        this.#attempt(() => ({ type: 'progress', note: { parts: partsOf(content) } })),
      write: (text) => {
        this.#attempt(() => {
          if (typeof text === 'string') return { type: 'output', outputs: outputs.write(text) };
          throw new TypeError(`turn.write needs a string, not ${typeof text}`);
        });
        return this.#room();
      },
      artifact: (input) => {
        this.#attempt(() => ({
          type: 'output',
          outputs: outputs.artifact(artifactInputOf(input)),
        }));
        return this.#room();
      },

      inputRequired: (question, memo) => new ChosenEnding('inputRequired', question, memo),
      authRequired: (content, memo) => new ChosenEnding('authRequired', content, memo),
      reject: (reason) => new ChosenEnding('reject', reason),
      reply: (content) => new ChosenEnding('reply', content),
      complete: (status) => new ChosenEnding('complete', status),
    };
  }
}
