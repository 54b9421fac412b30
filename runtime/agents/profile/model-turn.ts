import type { ModelMessage } from 'ai';
import type { Ending, Turn } from '../../agent.js';
import { type Delegation, passUp } from '../subagents/delegation.js';
import { type Call, type Exchange, pausedChildrenOf, resultsOf, type Wait } from './exchange.js';
import type { Model } from './model.js';
import { formatFor, type OutputFormat } from './output-format.js';
import type { ModelProfile } from './profile.js';
import { type Step, takeStep } from './step.js';
import type { Toolbox } from './toolbox.js';
import { userMessage } from './user-message.js';

const DEFAULT_MAX_STEPS = 20;
const CUT_OFF = 'The answer was cut off at the limit on output tokens.';

export interface Equipment {
  profile: ModelProfile;
  model: Model;
  toolbox: Toolbox;
  delegation: Delegation;
}

/** One turn of a model profile: the model and its tools by turns, until it answers or must wait. */
export class ModelTurn {
  readonly #equipment: Equipment;
  readonly #turn: Turn;
  readonly #exchange: Exchange;
  readonly #format?: OutputFormat;
  #paused = false;
  #wrote = false;

  constructor(equipment: Equipment, turn: Turn) {
    this.#equipment = equipment;
    this.#turn = turn;
    this.#format = turn.outputSchema && formatFor(turn.outputSchema);
    this.#exchange = (turn.memo as Exchange | undefined) ?? {
      messages: [userMessage(turn.message.parts)],
      steps: 0,
      calls: [],
      questions: [],
    };
  }

  async run(): Promise<unknown> {
    try {
      return await this.#converse();
    } finally {
      if (!this.#paused || this.#turn.signal.aborted) {
        await this.#equipment.delegation.abandon(pausedChildrenOf(this.#exchange));
      }
    }
  }

  async #converse(): Promise<unknown> {
    const { profile, toolbox } = this.#equipment;
    const [turn, exchange] = [this.#turn, this.#exchange];
    const answered = this.#firstWaiting();
    if (answered) await toolbox.resume(...answered, turn, exchange);

    let history: ModelMessage[] | undefined;
    for (;;) {
      const [, wait] = this.#firstWaiting() ?? [];
      if (wait) return this.#pause(wait);
      if (exchange.calls.length > 0) exchange.messages.push(...resultsOf(exchange.calls.splice(0)));

      history ??= profile.history ? ((await turn.history()) as ModelMessage[]) : [];
      const step = await this.#step(history);
      if (step.calls.length === 0) return this.#finish(step);
      await this.#startCalls(step);
    }
  }

  /** The caller is asked about one call at a time, in the model's order. */
  #firstWaiting(): [Call, Wait] | undefined {
    for (const call of this.#exchange.calls) {
      if (call.standing?.type === 'wait') return [call, call.standing];
    }
    return undefined;
  }

  async #step(history: ModelMessage[]): Promise<Step> {
    const { profile, model, toolbox } = this.#equipment;
    let gap = this.#wrote ? '\n\n' : '';
    const step = await takeStep(this.#turn, {
      profile,
      model,
      tools: toolbox.declarations,
      messages: [...history, ...this.#exchange.messages],
      schema: this.#format?.schema,
      onText: async (text) => {
        if (this.#format || text === '') return;
        await this.#turn.write(gap + text);
        [gap, this.#wrote] = ['', true];
      },
    });
    this.#exchange.messages.push(...step.messages);
    this.#exchange.steps++;
    return step;
  }

  async #startCalls({ calls, cutOff }: Step): Promise<void> {
    const { profile, toolbox } = this.#equipment;
    const { maxSteps = DEFAULT_MAX_STEPS } = profile;
    if (cutOff) throw new Error(CUT_OFF);
    // Before the calls run: the model would never hear how they went.
    if (this.#exchange.steps >= maxSteps) {
      throw new Error(`the model was still calling tools after max_steps (${maxSteps})`);
    }
    this.#exchange.calls = calls;
    const started = calls
      .filter(({ standing }) => !standing)
      .map((call) => toolbox.start(call, this.#turn, this.#exchange));
    // No tool may outlive the turn, even if another has failed it.
    await Promise.allSettled(started);
    await Promise.all(started);
  }

  #pause(wait: Wait): Ending {
    this.#paused = true;
    if (wait.on === 'subagent') return passUp(wait, this.#turn, this.#exchange);
    return this.#turn.inputRequired(wait.parts, this.#exchange);
  }

  #finish({ text, cutOff }: Step): unknown {
    if (this.#equipment.profile.history) this.#turn.remember(...this.#exchange.messages);
    if (cutOff && this.#format) throw new Error(CUT_OFF);
    if (cutOff) return this.#turn.complete(CUT_OFF);
    // In place of what was streamed, which may begin with remarks on the way to the answer.
    return this.#format ? this.#format.dataIn(text) : text || undefined;
  }
}
