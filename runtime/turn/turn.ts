import { setImmediate } from 'node:timers/promises';
import { type Task, textOf } from '../../machines/protocol/a2a.js';
import { messageOf } from '../../machines/protocol/errors.js';
import { OUTFITTER_KEY } from '../../machines/protocol/lineage.js';
import { type Report, say } from '../../machines/task.js';
import { partsOf } from './agent-values.js';
import type { Turn } from '../agent.js';
import { type CheapFields, withCostlyFields } from './costly-fields.js';
import { lineageMetadata } from '../extensions/outfitter.js';
import type { Attachments } from '../tasks/journal.js';
import { readTask, recordOf } from '../operations/reading.js';
import { SessionDraft } from './session-draft.js';
import { inSpan, type SpanPlan } from '../services/tracing.js';
import {
  type Call,
  ChosenEnding,
  type TaskIdentity,
  TurnDraft,
  type TurnHost,
} from './turn-draft.js';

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

  readonly #host: TurnHost;
  readonly #identity: TaskIdentity;
  readonly #outlet: TurnOutlet;
  readonly #abort = new AbortController();
  #secrets: string[] = [];
  #over = false;

  constructor(host: TurnHost, identity: TaskIdentity, outlet: TurnOutlet) {
    this.#host = host;
    this.#identity = identity;
    this.#outlet = outlet;
  }

  start(number: number, call: Call): void {
    const { taskId, contextId } = this.#identity;
    this.#secrets = call.secrets ?? [];
    const span = (): SpanPlan => ({
      name: 'troupe.turn',
      kind: 'SERVER',
      parent: call.trace,
      attributes: { 'a2a.task.id': taskId, 'a2a.context.id': contextId, 'troupe.turn': number },
    });
    this.running = inSpan(span, () => this.#run(number, call)).then(
      (report) => {
        this.running = undefined;
        if (report && !this.#over) this.#outlet.report(report);
      },
      (error: unknown) => {
        this.running = undefined;
        this.#fail(error);
      },
    );
  }

  /** Tells an agent that still runs to stop. Whatever it does from here on is ignored. */
  end(): void {
    this.#over = true;
    if (this.running) this.#abort.abort();
  }

  async #run(number: number, call: Call): Promise<Report | undefined> {
    const { store } = this.#host;
    const identity = this.#identity;
    const checkpoint = await store.checkpoint(identity);
    const carry = number > 1 ? await store.carry(identity.taskId) : undefined;
    const session = new SessionDraft(this.#host, identity, checkpoint, (error) =>
      this.#fail(error),
    );
    const draft = new TurnDraft(this.#host, identity, number, call, { session, carry });
    if (call.claimed)
      this.#attempt(() => ({ type: 'annotate', metadata: lineageMetadata(draft.lineage) }));
    await draft.checkSchema();
    if (this.#over) return undefined;

    const turn = this.#turn(call, checkpoint.state, draft);
    const returned = await this.#callAgent(turn);
    if (this.#over) return undefined;
    const { report, ...saved } = await draft.outcomeOf(returned, turn.state);
    this.saved = saved;
    return report;
  }

  async #callAgent(turn: Turn): Promise<unknown> {
    const { agent, events } = this.#host;
    const began = performance.now();
    try {
      return await agent.run(turn);
    } finally {
      events.emit('turnEnded', performance.now() - began);
    }
  }

  #fail(error: unknown): void {
    if (this.#over) return;
    const { secrets } = this.#host;
    this.stack = secrets.stackOf(error, ...this.#secrets);
    const message = secrets.redact(messageOf(error), ...this.#secrets).slice(0, MAX_ERROR_CHARS);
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

  async #task(taskId = this.#identity.taskId): Promise<Task> {
    const { store } = this.#host;
    await this.#outlet.flushed();
    return readTask(store, await recordOf(store, this.#identity.principal, taskId));
  }

  #turn({ message, request }: Call, state: Turn['state'], draft: TurnDraft): Turn {
    const { session, outputs } = draft;
    const setMetadata = (metadata: unknown): void =>
      this.#attempt(() => ({ type: 'annotate', metadata: draft.annotation(metadata) }));
    const { taskId, contextId, principal } = this.#identity;
    const turn: CheapFields = {
      taskId,
      contextId,
      principal,
      text: textOf(message.parts),
      message,
      request,
      // A copy: an agent or its model library may edit it, and ours must not change.
      outputSchema: draft.output && structuredClone(draft.output.schema),
      memo: draft.memo,

      state,
      history: (options) => session.history(options?.last),
      remember: (...items) => this.#attempt(() => session.remember(items)),

      task: (id) => this.#task(id),
      setMetadata,
      addEvidence: (...evidence) => setMetadata({ [OUTFITTER_KEY]: { evidence } }),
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
        this.#attempt(() => ({ type: 'output', outputs: draft.artifact(input) }));
        return this.#room();
      },

      inputRequired: (question, memo) => new ChosenEnding('inputRequired', question, memo),
      authRequired: (content, memo) => new ChosenEnding('authRequired', content, memo),
      reject: (reason) => new ChosenEnding('reject', reason),
      reply: (content) => new ChosenEnding('reply', content),
      complete: (status) => new ChosenEnding('complete', status),
    };
    return withCostlyFields(turn, this.#abort, draft);
  }
}
