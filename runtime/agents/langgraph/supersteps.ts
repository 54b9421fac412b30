import { AsyncLocalStorage } from 'node:async_hooks';
import { hash } from 'node:crypto';
import { GraphRecursionError } from '@langchain/langgraph';
import type { Json } from '../../../machines/protocol/a2a.js';
import type { Turn } from '../../agent.js';
import { applyDelta, type Delta, deltaOf } from './delta.js';
import type { Execution, Stop } from './execution.js';
import type { Heard } from './listener.js';

/** What a step records, so part of the stored format. The delta is that of the saved thread. */
type Superstep = { delta: Delta; heard: Heard; stop?: Stop };

export interface Outset {
  /** What the graph is given. */
  input: unknown;
  /** All that the run depends on, as it is stored, and so the same in every replay. */
  basis: Json;
}

/**
 * Runs a graph with each superstep as a step of the turn. It is one call of `stream`, held between
 * them, and so one trace, and values that LangGraph does not checkpoint last as they do without us.
 *
 * A step keeps the checkpoint that its nodes began from and what they wrote, not the checkpoint that
 * follows. LangGraph takes a start from that one for an answer, and would pass a breakpoint there.
 */
export class Supersteps {
  readonly #turn: Turn;
  readonly #execution: Execution;
  readonly #input: unknown;
  readonly #name: string;
  #saved: string;
  #finished = 0;
  #hasStarted = false;
  #inStep = AsyncLocalStorage.snapshot();

  constructor(turn: Turn, execution: Execution, { input, basis }: Outset) {
    this.#turn = turn;
    this.#execution = execution;
    this.#input = input;
    this.#saved = JSON.stringify(basis);
    // A retry that keeps its steps may be given another answer, and these would not follow from it.
    this.#name = `superstep ${hash('sha256', this.#saved).slice(0, 12)}`;
  }

  async run(): Promise<Stop> {
    const { listener } = this.#execution;
    for (; ; this.#finished++) {
      const take = (): Promise<Superstep> => this.#take();
      const recorded = await this.#turn.step(this.#name, take, { idempotent: true });
      const { delta, heard, stop } = recorded as Superstep;
      this.#saved = applyDelta(this.#saved, delta);
      listener.heard = heard;
      if (!stop) continue;
      if (!this.#hasStarted) await this.#restore();
      return stop;
    }
  }

  async #take(): Promise<Superstep> {
    const execution = this.#execution;
    this.#inStep = AsyncLocalStorage.snapshot();
    if (!this.#hasStarted) await this.#start();
    const stop = await execution.advance();
    const { thread, listener } = execution;
    const saved = await thread.save({ isBetweenSupersteps: !stop });
    await thread.replace(saved); // or memory would hold the whole state once for each superstep
    return { delta: deltaOf(this.#saved, JSON.stringify(saved)), heard: listener.heard, stop };
  }

  async #start(): Promise<void> {
    const execution = this.#execution;
    const isRecovery = this.#finished > 0;
    // A new message or a recovery begins by applying writes. No node runs, so it must not count as
    // a finished step, or `--max-recoveries` would never stop a node that ends the process.
    let applies = isRecovery || this.#turn.memo === undefined;
    if (isRecovery) {
      await this.#restore();
      await execution.checkNodes();
    }
    execution.thread.onSuperstep = async () => {
      if (applies) return void (applies = false);
      // LangGraph counts from each call of `stream`.
      if (isRecovery) this.#checkRecursion();
      await execution.hold();
    };
    this.#hasStarted = true;
    execution.start(isRecovery ? null : this.#input, this.#forNodes(this.#turn));
  }

  async #restore(): Promise<void> {
    await this.#execution.thread.replace(JSON.parse(this.#saved) as Json);
  }

  #checkRecursion(): void {
    const limit = this.#execution.recursionLimit;
    if (this.#finished + 1 < limit) return;
    throw new GraphRecursionError(
      `Recursion limit of ${limit} reached; raise it with graph.withConfig({ recursionLimit })`,
    );
  }

  /** Every node descends from the step that started the graph, but what it does is its own step's. */
  #forNodes<T extends object>(target: T): T {
    return new Proxy(target, {
      get: (_, key) => {
        const value: unknown = Reflect.get(target, key);
        if (key === 'sessionArtifacts') return this.#forNodes(this.#turn.sessionArtifacts);
        if (typeof value !== 'function') return value;
        return (...args: unknown[]): unknown =>
          this.#inStep(() => Reflect.apply(value, target, args));
      },
    });
  }
}
