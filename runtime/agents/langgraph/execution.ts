import { setImmediate } from 'node:timers/promises';
import { isInvalidResume, type Pregel, type StateSnapshot } from '@langchain/langgraph';
import { messageOf, quote } from '../../../machines/protocol/errors.js';
import type { Turn } from '../../agent.js';
import { type Deferred, deferred } from '../../deferred.js';
import type { CompiledGraph } from './agent.js';
import { type GraphEvent, type Listener, STREAM_MODES } from './listener.js';
import { Meter } from './meter.js';
import { breakpointQuestion, type Question, questionOf } from './question.js';
import type { Thread } from './thread.js';

type Graph = Pregel<Record<string, never>, Record<string, never>, Record<string, unknown>, unknown>;

/** Why a graph has stopped. With neither, it has reached its end. */
export type Stop = {
  question?: Question;
  /** What is wrong with the answer that it was given. */
  misfit?: string;
};

const DEFAULT_RECURSION_LIMIT = 25;

/** With a node's name, the channel that starts that node. */
const TRIGGER = 'branch:to:';

/** One call of a graph's `stream`, which can be held between its supersteps. */
export class Execution {
  readonly thread: Thread;
  readonly listener: Listener;
  readonly #graph: Graph;
  #events?: AsyncIterator<unknown>;
  #next?: Promise<IteratorResult<unknown>>;
  /** Resolves when the graph is held, with what lets it go on. */
  #held = deferred<Deferred>();
  #release?: Deferred;

  constructor(graph: CompiledGraph, thread: Thread, listener: Listener) {
    this.thread = thread;
    this.listener = listener;
    // A copy, since turns run side by side and each has a checkpointer of its own.
    this.#graph = (graph as Graph).withConfig({});
    this.#graph.checkpointer = thread.saver;
  }

  get recursionLimit(): number {
    return this.#graph.config?.recursionLimit ?? DEFAULT_RECURSION_LIMIT;
  }

  state(): Promise<StateSnapshot> {
    return this.#graph.getState({ configurable: { thread_id: this.thread.id } });
  }

  /** LangGraph passes over a node that it does not have, and would end as if all were done. */
  async checkNodes(): Promise<void> {
    const latest = await this.thread.saver.getTuple({
      configurable: { thread_id: this.thread.id },
    });
    const { checkpoint, pendingWrites = [] } = latest ?? {};
    const missing = Object.keys(checkpoint?.channel_values ?? {})
      .concat(pendingWrites.map(([, channel]) => channel))
      .find((channel) => channel.startsWith(TRIGGER) && !(channel in this.#graph.channels));
    if (missing === undefined) return;
    const node = quote(missing.slice(TRIGGER.length));
    throw new Error(`this task was at the node ${node}, which the graph no longer has`);
  }

  /** For the thread's `onSuperstep`. It resolves at the next call of `advance`. */
  hold(): Promise<void> {
    const release = deferred();
    this.#held.resolve(release);
    return release.promise;
  }

  /** Nothing runs before `advance`. */
  start(input: unknown, turn: Turn): void {
    this.#events = this.#stream(input, turn);
  }

  async *#stream(input: unknown, turn: Turn): AsyncGenerator {
    // An option of `stream` could take the place of the graph's own callbacks.
    yield* await this.#graph.withConfig({ callbacks: [new Meter(turn)] }).stream(input, {
      configurable: { thread_id: this.thread.id, turn },
      signal: turn.signal,
      streamMode: [...STREAM_MODES],
      subgraphs: true,
      // A checkpoint after each superstep is waste unless something keeps it.
      durability: this.thread.onSuperstep ? 'sync' : 'exit',
    });
  }

  /** Follows the graph until it stops. Resolves with nothing if it is only held. */
  async advance(): Promise<Stop | undefined> {
    this.#release?.resolve();
    try {
      if (await this.#listen()) return await this.#stop();
    } catch (error) {
      if (!isInvalidResume(error)) throw error;
      return { misfit: messageOf(error) };
    }
    this.#release = await this.#held.promise;
    this.#held = deferred();
    return undefined;
  }

  /** Says whether the stream has ended. */
  async #listen(): Promise<boolean> {
    for (;;) {
      // What a held graph has already said is only promises away, so it wins this race.
      const quiet = this.#held.promise.then(() => setImmediate());
      const event = await Promise.race([(this.#next ??= this.#events?.next()), quiet]);
      if (!event) return false;
      if (event.done) return true;
      this.#next = undefined;
      await this.listener.hear(event.value as GraphEvent);
    }
  }

  async #stop(): Promise<Stop> {
    const [interrupt] = this.listener.interrupts;
    if (interrupt) return { question: questionOf(interrupt) };
    const { next, values } = await this.state();
    if (next.length === 0) return {};
    const { messages } = values as { messages?: unknown[] };
    return { question: breakpointQuestion(next, messages?.at(-1)) };
  }
}
