import { isDeepStrictEqual } from 'node:util';
import {
  AIMessage,
  type BaseMessageLike,
  coerceMessageLikeToMessage,
} from '@langchain/core/messages';
import { Command } from '@langchain/langgraph';
import type { Json, JsonObject } from '../../../machines/protocol/a2a.js';
import type { Ending, Turn } from '../../agent.js';
import { dataIn } from '../json-in-words.js';
import type { CompiledGraph } from './agent.js';
import { Conversation } from './conversation.js';
import { Execution, type Stop } from './execution.js';
import { humanMessageOf } from './input.js';
import { type Heard, Listener } from './listener.js';
import { answerTo, type Question, REFUSAL } from './question.js';
import { Supersteps } from './supersteps.js';
import { Thread } from './thread.js';

type Values = { messages?: BaseMessageLike[] } & Record<string, unknown>;

/** What the session holds beside its messages. */
type Kept = { values?: JsonObject; subgraphs?: Json };

/** Where a task set out from. Other tasks may move the session on while this one is paused. */
type Start = { historyLength: number; values: JsonObject };

type Memo = { start: Start; checkpoints: string; question: Question } & Pick<Heard, 'data'>;

type Setting = { start: Start; history: Json[]; isResumable: boolean } & Pick<Heard, 'data'>;

/** One run of the graph, up to its end or its next question. */
class Run {
  readonly #turn: Turn;
  readonly #isResumable: boolean;
  readonly #thread: Thread;
  readonly #execution: Execution;
  readonly #start: Start;
  readonly #conversation: Conversation;

  constructor(turn: Turn, graph: CompiledGraph, { start, history, data, isResumable }: Setting) {
    this.#turn = turn;
    this.#isResumable = isResumable;
    this.#start = start;
    this.#conversation = new Conversation(history.slice(0, start.historyLength));
    // Tools may file things under the thread's id, and two principals can choose the same context.
    this.#thread = new Thread(JSON.stringify([turn.principal, turn.contextId]));
    this.#execution = new Execution(graph, this.#thread, new Listener(turn, { data }));
  }

  async begin({ subgraphs }: Kept): Promise<unknown> {
    // An earlier task's data must not pass for this one's.
    const { structuredResponse: _, ...others } = this.#start.values;
    const values = { ...others, messages: this.#conversation.messages };
    await this.#thread.begin(values);
    if (subgraphs) await this.#thread.load(subgraphs);
    const input = { messages: [humanMessageOf(this.#turn)] };
    const { question, misfit } = await this.#run(input, values);
    if (misfit !== undefined) throw new Error(misfit);
    return question ? this.#pause(question) : this.#complete();
  }

  async resume(memo: Memo): Promise<unknown> {
    const turn = this.#turn;
    const { interruptId, parts } = memo.question;
    const answer = answerTo(memo.question, turn);
    if (answer === undefined) return turn.inputRequired(parts, memo);
    if (answer === REFUSAL) return turn.reject('The caller did not let the graph go on.');
    const checkpoints = this.#conversation.restore(memo.checkpoints);
    await this.#thread.load(checkpoints);
    const input =
      interruptId === undefined ? null : new Command({ resume: { [interruptId]: answer } });
    const { question, misfit } = await this.#run(input, [checkpoints, answer as Json]);
    if (misfit === undefined) return question ? this.#pause(question) : this.#complete();
    return turn.inputRequired([{ text: `That answer does not fit: ${misfit}` }, ...parts], memo);
  }

  async #run(input: unknown, basis: Json): Promise<Stop> {
    const [turn, execution] = [this.#turn, this.#execution];
    if (this.#isResumable) return new Supersteps(turn, execution, { input, basis }).run();
    execution.start(input, turn);
    return (await execution.advance()) ?? {};
  }

  async #pause(question: Question): Promise<Ending> {
    const checkpoints = this.#conversation.shorten(await this.#thread.save());
    const { data } = this.#execution.listener.heard;
    const memo: Memo = { start: this.#start, checkpoints, question, data };
    return this.#turn.inputRequired(question.parts, memo);
  }

  async #complete(): Promise<unknown> {
    const { messages = [], ...others } = (await this.#execution.state()).values as Values;
    const turn = this.#turn;
    const thread = this.#thread;
    turn.remember(...this.#conversation.changesTo((await thread.encode(messages)) as Json[]));
    const changed = Object.entries((await thread.encode(others)) as JsonObject).filter(
      ([channel, value]) => !isDeepStrictEqual(value, this.#start.values[channel]),
    );
    turn.state.langGraph = {
      values: { ...keptBy(turn).values, ...Object.fromEntries(changed) },
      subgraphs: await thread.saveSubgraphs(),
    } satisfies Kept;

    // Only what follows the caller's message is an answer to it.
    const last = messages
      .map(coerceMessageLikeToMessage)
      .findLast((message) => AIMessage.isInstance(message) || message.type === 'human');
    const answer = AIMessage.isInstance(last) ? last.text : '';
    if (!turn.outputSchema) return answer || undefined;
    return others.structuredResponse ?? this.#execution.listener.heard.data ?? dataIn(answer);
  }
}

const keptBy = (turn: Turn): Kept => turn.state.langGraph ?? {};

export async function takeTurn(
  turn: Turn,
  graph: CompiledGraph,
  isResumable: boolean,
): Promise<unknown> {
  const memo = turn.memo as Memo | undefined;
  const history = await turn.history();
  if (memo) return new Run(turn, graph, { ...memo, history, isResumable }).resume(memo);
  const kept = keptBy(turn);
  const now = (): Start => ({ historyLength: history.length, values: kept.values ?? {} });
  // By the time of a retry that keeps these steps, the session may have moved on.
  const start = isResumable ? await turn.step('start', now, { idempotent: true }) : now();
  return new Run(turn, graph, { start, history, isResumable }).begin(kept);
}
