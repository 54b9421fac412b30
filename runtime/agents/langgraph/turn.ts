import { isDeepStrictEqual } from 'node:util';
import {
  AIMessage,
  type BaseMessageLike,
  coerceMessageLikeToMessage,
} from '@langchain/core/messages';
import { Command, isInvalidResume, type Pregel } from '@langchain/langgraph';
import type { Json, JsonObject } from '../../../machines/protocol/a2a.js';
import { messageOf } from '../../../machines/protocol/errors.js';
import type { Ending, Turn } from '../../agent.js';
import { dataIn } from '../json-in-words.js';
import type { CompiledGraph } from './agent.js';
import { Conversation } from './conversation.js';
import { humanMessageOf } from './input.js';
import { type GraphEvent, Listener, STREAM_MODES } from './listener.js';
import { answerTo, breakpointQuestion, type Question, questionOf } from './question.js';
import { Thread } from './thread.js';

type Graph = Pregel<Record<string, never>, Record<string, never>, Record<string, unknown>, unknown>;
type Values = { messages?: BaseMessageLike[] } & Record<string, unknown>;

/** What the session holds beside its messages. */
type Kept = { values?: JsonObject; subgraphs?: Json };

/** Where a task set out from. Other tasks may move the session on while this one is paused. */
type Start = { historyLength: number; values: JsonObject };

type Memo = { start: Start; checkpoints: string; question: Question };

/** One run of the graph, up to its end or its next question. */
class Run {
  readonly #turn: Turn;
  readonly #graph: Graph;
  readonly #thread: Thread;
  readonly #start: Start;
  readonly #conversation: Conversation;

  constructor(turn: Turn, graph: CompiledGraph, start: Start, history: Json[]) {
    this.#turn = turn;
    this.#start = start;
    this.#conversation = new Conversation(history.slice(0, start.historyLength));
    // Tools may file things under the thread's id, and two principals can choose the same context.
    this.#thread = new Thread(JSON.stringify([turn.principal, turn.contextId]));
    // A copy, since turns run side by side and each has a checkpointer of its own.
    this.#graph = (graph as Graph).withConfig({});
    this.#graph.checkpointer = this.#thread.saver;
  }

  async begin({ subgraphs }: Kept): Promise<unknown> {
    await this.#thread.begin({ ...this.#start.values, messages: this.#conversation.messages });
    if (subgraphs) await this.#thread.load(subgraphs);
    return this.#run({ messages: [humanMessageOf(this.#turn)] });
  }

  async resume(memo: Memo): Promise<unknown> {
    const turn = this.#turn;
    const { interruptId, parts } = memo.question;
    const answer = answerTo(memo.question, turn);
    if (answer === undefined) return turn.inputRequired(parts, memo);
    await this.#thread.load(this.#conversation.restore(memo.checkpoints));
    if (interruptId === undefined) {
      return answer ? this.#run(null) : turn.reject('The caller did not let the graph go on.');
    }
    try {
      return await this.#run(new Command({ resume: { [interruptId]: answer } }));
    } catch (error) {
      if (!isInvalidResume(error)) throw error;
      const complaint = { text: `That answer does not fit: ${messageOf(error)}` };
      return turn.inputRequired([complaint, ...parts], memo);
    }
  }

  async #run(input: unknown): Promise<unknown> {
    const turn = this.#turn;
    const listener = new Listener(turn);
    const configurable = { thread_id: this.#thread.id, turn };
    const events = await this.#graph.stream(input, {
      configurable,
      signal: turn.signal,
      streamMode: [...STREAM_MODES],
      subgraphs: true,
      // Nothing is stored before the turn ends, so a checkpoint after each node would be waste.
      durability: 'exit',
    });
    for await (const event of events) await listener.hear(event as GraphEvent);

    const [interrupt] = listener.interrupts;
    if (interrupt) return this.#pause(questionOf(interrupt));
    const state = await this.#graph.getState({ configurable });
    const values = state.values as Values;
    if (state.next.length === 0) return this.#complete(values);
    return this.#pause(breakpointQuestion(state.next, values.messages?.at(-1)));
  }

  async #pause(question: Question): Promise<Ending> {
    const checkpoints = this.#conversation.shorten(await this.#thread.save());
    const memo: Memo = { start: this.#start, checkpoints, question };
    return this.#turn.inputRequired(question.parts, memo);
  }

  async #complete({ messages = [], ...others }: Values): Promise<unknown> {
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
    if (turn.outputSchema) return others.structuredResponse ?? dataIn(answer);
    return answer || undefined;
  }
}

const keptBy = (turn: Turn): Kept => turn.state.langGraph ?? {};

export async function takeTurn(turn: Turn, graph: CompiledGraph): Promise<unknown> {
  const memo = turn.memo as Memo | undefined;
  const history = await turn.history();
  if (memo) return new Run(turn, graph, memo.start, history).resume(memo);
  const kept = keptBy(turn);
  const start = { historyLength: history.length, values: kept.values ?? {} };
  return new Run(turn, graph, start, history).begin(kept);
}
