import { randomUUID } from 'node:crypto';
import type { JsonObject } from '../../../machines/a2a.js';
import { messageOf, quote } from '../../../machines/errors.js';
import type { Ending, Turn } from '../../agent.js';
import { Secrets } from '../../secrets.js';
import { verdictOf } from '../subagents/approval.js';
import {
  type Outcome,
  type Pause,
  readable,
  type Subagent,
  UnknownOutcome,
} from '../subagents/subagent.js';
import { ANSWER_TOOL } from './options.js';

type Paused = { subagent: string; pause: Pause };

/** The memo of a paused task, so part of the stored format. */
export type Unfinished = {
  /** Children that wait for the caller, who is asked about the first. */
  waiting: Paused[];
  /** Children that wait for the coding agent. */
  questions: (Paused & { id: string })[];
  /** What children have come back with since the coding agent last ran. */
  news: string[];
};

/** What the coding agent is told of a call. */
export type Reply = { text: string; failed?: boolean };

const WAITING =
  'The subagent is waiting for the user. Do not call it again or do its work: end your turn, ' +
  'and you will be told the outcome.';

export async function abandon(subagents: Subagent[], unfinished: Unfinished): Promise<void> {
  const paused = [...unfinished.waiting, ...unfinished.questions];
  const named = (wanted: string) => subagents.find(({ name }) => name === wanted);
  await Promise.all(paused.map(async ({ subagent, pause }) => named(subagent)?.abandon(pause)));
}

/** A coding agent's dealings with its subagents during one turn. */
export class Delegation {
  /** The parent's turn. Its signal also aborts when a child's outcome is unknown. */
  readonly turn: Turn;
  readonly #subagents: Subagent[];
  readonly #unfinished: Unfinished;
  readonly #calls = new Map<Promise<unknown>, AbortController>();
  readonly #giveUp = new AbortController();
  #paused = false;

  constructor(turn: Turn, subagents: Subagent[]) {
    this.turn = { ...turn, signal: AbortSignal.any([turn.signal, this.#giveUp.signal]) };
    this.#subagents = subagents;
    const memo = turn.memo as Unfinished | undefined;
    this.#unfinished = memo ?? { waiting: [], questions: [], news: [] };
  }

  get waitsForCaller(): boolean {
    return this.#unfinished.waiting.length > 0;
  }

  async delegate(
    name: string,
    task: string,
    schema?: JsonObject,
    signal?: AbortSignal,
  ): Promise<Reply> {
    this.turn.signal.throwIfAborted();
    if (this.#unfinished.waiting.some(({ subagent }) => subagent === name)) {
      return { text: `This call did not run. ${WAITING}`, failed: true };
    }
    return this.#call(name, (child, turn) => child.delegate(turn, task, schema), signal);
  }

  async answer(id: string, text: string, signal?: AbortSignal): Promise<Reply> {
    const { questions } = this.#unfinished;
    const asked = questions.find((question) => question.id === id);
    if (!asked) return { text: `No subagent waits on the question ${quote(id)}.`, failed: true };
    questions.splice(questions.indexOf(asked), 1);
    return this.#call(
      asked.subagent,
      (child, turn) => child.answer(turn, asked.pause, text),
      signal,
    );
  }

  /** Gives the caller's message to the child that asked, unless it is neither a yes nor a no. */
  async hearCaller(): Promise<void> {
    const { waiting, news } = this.#unfinished;
    if (!waiting[0]) return;
    const { subagent, pause } = waiting[0];
    let words = this.turn.text;
    if (pause.kind === 'approval') {
      const approved = verdictOf(pause.parts, this.turn.message.parts);
      if (approved === undefined) return;
      words = approved ? 'yes' : 'no';
    }
    waiting.shift();
    const { text, failed } = await this.#call(subagent, (child, turn) =>
      child.answer(turn, pause, words),
    );
    this.turn.signal.throwIfAborted();
    if (text !== WAITING)
      news.push(`The subagent ${subagent} ${failed ? 'failed' : 'says'}:\n${text}`);
  }

  takeNews(): string {
    return [...this.#unfinished.news.splice(0), 'Carry on with your task.'].join('\n\n');
  }

  /** Passes the first waiting child's request up to the caller. */
  pause(): Ending | undefined {
    const [first] = this.#unfinished.waiting;
    if (!first) return undefined;
    this.#paused = true;
    const { authRequired, inputRequired } = this.turn;
    const pause = first.pause.kind === 'authorization' ? authRequired : inputRequired;
    return pause([{ text: `${first.subagent} asks:` }, ...first.pause.parts], this.#unfinished);
  }

  /** Cancels the children that still work, since nothing is left to take their results. */
  async stopCalls(): Promise<void> {
    for (const call of this.#calls.values()) call.abort();
    await Promise.allSettled(this.#calls.keys());
  }

  /** Cancels the paused children, unless they are in the memo of a pause. */
  async close(): Promise<void> {
    if (!this.#paused || this.turn.signal.aborted) await abandon(this.#subagents, this.#unfinished);
  }

  async #call(
    name: string,
    step: (child: Subagent, turn: Turn) => Promise<Outcome>,
    withdrawn?: AbortSignal,
  ): Promise<Reply> {
    const child = this.#subagents.find((subagent) => subagent.name === name);
    if (!child) throw new Error(`${name} is no longer a subagent of this agent`);
    const own = new AbortController();
    const signal = AbortSignal.any([
      this.turn.signal,
      own.signal,
      ...(withdrawn ? [withdrawn] : []),
    ]);
    const call = step(child, { ...this.turn, signal }).then(
      (outcome) => this.#replyTo(name, outcome),
      (error: unknown) => {
        // Told of it, a model would try again, and the work could be done twice.
        if (error instanceof UnknownOutcome) this.#giveUp.abort(error);
        return { text: new Secrets().redact(messageOf(error)), failed: true };
      },
    );
    this.#calls.set(call, own);
    return call.finally(() => this.#calls.delete(call));
  }

  #replyTo(subagent: string, outcome: Outcome): Reply {
    if (outcome.kind === 'result') {
      const { value } = outcome;
      return { text: typeof value === 'string' ? value : JSON.stringify(value) };
    }
    if (outcome.kind !== 'question') {
      this.#unfinished.waiting.push({ subagent, pause: outcome });
      return { text: WAITING };
    }
    const id = randomUUID().slice(0, 8);
    this.#unfinished.questions.push({ id, subagent, pause: outcome });
    const note = `Reply with ${ANSWER_TOOL}, or ${subagent} is canceled when you finish.`;
    return { text: JSON.stringify({ question: readable(outcome.parts), question_id: id, note }) };
  }
}
