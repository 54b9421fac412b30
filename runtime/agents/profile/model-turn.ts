import type { ModelMessage } from 'ai';
import type { Ending, Turn } from '../../agent.js';
import { credentialsIn } from '../subagents/authorization.js';
import { type Delegation, passUp } from '../subagents/delegation.js';
import {
  type ToolCall,
  type Transcript,
  pausedChildrenOf,
  resultsOf,
  type Wait,
} from './transcript.js';
import type { Model } from './model.js';
import { formatFor, type OutputFormat } from './output-format.js';
import type { ModelProfile } from './profile.js';
import { type ModelReply, promptModel } from './model-reply.js';
import type { Toolbox, ToolScope } from './toolbox.js';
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
  readonly #transcript: Transcript;
  readonly #scope: ToolScope;
  readonly #format?: OutputFormat;
  #paused = false;
  #wrote = false;

  constructor(equipment: Equipment, turn: Turn) {
    this.#equipment = equipment;
    this.#turn = turn;
    this.#format = turn.outputSchema && formatFor(turn.outputSchema);
    this.#transcript = (turn.memo as Transcript | undefined) ?? {
      messages: [userMessage(turn.message.parts)],
      steps: 0,
      calls: [],
      questions: [],
    };
    const [, answered] = this.#firstWaiting() ?? [];
    const pause = answered?.on === 'subagent' ? answered.pause : undefined;
    this.#scope = { turn, transcript: this.#transcript, credentials: credentialsIn(turn, pause) };
  }

  async run(): Promise<unknown> {
    try {
      return await this.#converse();
    } finally {
      if (!this.#paused || this.#turn.signal.aborted) {
        await this.#equipment.delegation.abandon(pausedChildrenOf(this.#transcript));
      }
    }
  }

  async #converse(): Promise<unknown> {
    const { profile, toolbox } = this.#equipment;
    const [turn, transcript] = [this.#turn, this.#transcript];
    const answered = this.#firstWaiting();
    if (answered) await toolbox.resume(...answered, this.#scope);

    let history: ModelMessage[] | undefined;
    for (;;) {
      const [, wait] = this.#firstWaiting() ?? [];
      if (wait) return this.#pause(wait);
      if (transcript.calls.length > 0)
        transcript.messages.push(...resultsOf(transcript.calls.splice(0)));

      history ??= profile.history ? ((await turn.history()) as ModelMessage[]) : [];
      const reply = await this.#nextReply(history);
      if (reply.toolCalls.length === 0) return this.#finish(reply);
      await this.#startToolCalls(reply);
    }
  }

  /** The caller is asked about one call at a time, in the model's order. */
  #firstWaiting(): [ToolCall, Wait] | undefined {
    for (const toolCall of this.#transcript.calls) {
      if (toolCall.standing?.type === 'wait') return [toolCall, toolCall.standing];
    }
    return undefined;
  }

  async #nextReply(history: ModelMessage[]): Promise<ModelReply> {
    const { profile, model, toolbox } = this.#equipment;
    let gap = this.#wrote ? '\n\n' : '';
    const reply = await promptModel(this.#turn, {
      profile,
      model,
      tools: toolbox.declarations,
      messages: [...history, ...this.#transcript.messages],
      schema: this.#format?.schema,
      onText: async (text) => {
        if (this.#format || text === '') return;
        await this.#turn.write(gap + text);
        [gap, this.#wrote] = ['', true];
      },
    });
    this.#transcript.messages.push(...reply.messages);
    this.#transcript.steps++;
    return reply;
  }

  async #startToolCalls({ toolCalls, cutOff }: ModelReply): Promise<void> {
    const { profile, toolbox } = this.#equipment;
    const { maxSteps = DEFAULT_MAX_STEPS } = profile;
    if (cutOff) throw new Error(CUT_OFF);
    // Before the calls run: the model would never hear how they went.
    if (this.#transcript.steps >= maxSteps) {
      throw new Error(`the model was still calling tools after max_steps (${maxSteps})`);
    }
    this.#transcript.calls = toolCalls;
    const started = toolCalls
      .filter(({ standing }) => !standing)
      .map((toolCall) => toolbox.start(toolCall, this.#scope));
    // No tool may outlive the turn, even if another has failed it.
    await Promise.allSettled(started);
    await Promise.all(started);
  }

  #pause(wait: Wait): Ending {
    this.#paused = true;
    if (wait.on === 'subagent') return passUp(wait, this.#turn, this.#transcript);
    return this.#turn.inputRequired(wait.parts, this.#transcript);
  }

  #finish({ text, cutOff }: ModelReply): unknown {
    if (this.#equipment.profile.history) this.#turn.remember(...this.#transcript.messages);
    if (cutOff && this.#format) throw new Error(CUT_OFF);
    if (cutOff) return this.#turn.complete(CUT_OFF);
    // In place of what was streamed, which may begin with remarks on the way to the answer.
    return this.#format ? this.#format.dataIn(text) : text || undefined;
  }
}
