import type { Ending, Turn } from '../../agent.js';
import type { Secrets } from '../../services/secrets.js';
import { credentialsIn } from '../subagents/authorization.js';
import { type Delegation, passUp } from '../subagents/delegation.js';
import {
  type HistoryWindow,
  type ToolCall,
  type Transcript,
  pausedChildrenOf,
  resultsOf,
  type Wait,
} from './transcript.js';
import { summarize, wantsSummary } from './history/summary.js';
import { keepWindow, openWindow } from './history/window.js';
import { callModel, type ModelCallResult } from './model-call.js';
import { formatFor, type OutputFormat } from './output-format.js';
import type { Speaker } from './model-reply.js';
import { NO_ANSWER } from './providers/messages.js';
import type { Toolbox, ToolScope } from './toolbox.js';
import { userMessage } from './user-message.js';

const DEFAULT_MAX_STEPS = 20;
/** A history that is far ahead of its summary is caught up with over several tasks. */
const MAX_SUMMARY_CALLS = 8;
const BLANK = 'The model ended without an answer.';

export interface Equipment extends Speaker {
  secrets: Secrets;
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
  /** What the model has said since its last call of a tool. */
  #answer = '';
  /** What goes before the next text that is streamed. */
  #gap = '';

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
    const { toolbox } = this.#equipment;
    const transcript = this.#transcript;
    const answered = this.#firstWaiting();
    if (answered) await toolbox.resume(...answered, this.#scope);

    for (;;) {
      const [, wait] = this.#firstWaiting() ?? [];
      if (wait) return this.#pause(wait);
      if (transcript.calls.length > 0)
        transcript.messages.push(...resultsOf(transcript.calls.splice(0)));

      transcript.window ??= await this.#openWindow();
      const reply = await this.#nextReply(transcript.window);
      if (reply.toolCalls.length > 0) await this.#startToolCalls(reply);
      else if (reply.finish.type === 'paused') this.#checkSteps('had not finished');
      else return this.#finish(reply);
    }
  }

  /** The caller is asked about one call at a time, in the model's order. */
  #firstWaiting(): [ToolCall, Wait] | undefined {
    for (const toolCall of this.#transcript.calls) {
      if (toolCall.standing?.type === 'wait') return [toolCall, toolCall.standing];
    }
    return undefined;
  }

  async #openWindow(): Promise<HistoryWindow> {
    const [turn, equipment] = [this.#turn, this.#equipment];
    const window = await openWindow(turn, equipment);
    for (let calls = 0; calls < MAX_SUMMARY_CALLS && wantsSummary(equipment, window); calls++) {
      const result = await summarize(turn, equipment, window);
      if ('problem' in result) {
        // To fail here would be to fail every later task in the context.
        const problem = equipment.secrets.redact(result.problem);
        turn.progress(`Going on without a new summary of the conversation: ${problem}`);
        break;
      }
      window.summary = result;
    }
    return window;
  }

  async #nextReply(window: HistoryWindow): Promise<ModelCallResult> {
    const transcript = this.#transcript;
    const reply = await callModel(this.#turn, this.#equipment, {
      window,
      messages: transcript.messages,
      tools: this.#equipment.toolbox.declarations,
      schema: this.#format?.schema,
      gap: this.#gap,
    });
    transcript.messages.push(...reply.messages);
    transcript.window = reply.window;
    transcript.steps++;
    this.#answer += reply.text;
    if (reply.text) this.#gap = '';
    return reply;
  }

  #checkSteps(unfinished: string): void {
    const { maxSteps = DEFAULT_MAX_STEPS } = this.#equipment.profile;
    if (this.#transcript.steps < maxSteps) return;
    throw new Error(`the model ${unfinished} after max_steps (${maxSteps})`);
  }

  async #startToolCalls({ toolCalls, finish }: ModelCallResult): Promise<void> {
    const { toolbox } = this.#equipment;
    if (finish.type === 'doubtful') throw new Error(finish.remark);
    // Before the calls run: the model would never hear how they went.
    this.#checkSteps('was still calling tools');
    if (this.#answer) [this.#answer, this.#gap] = ['', '\n\n'];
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

  #finish({ finish, window }: ModelCallResult): unknown {
    const [turn, answer] = [this.#turn, this.#answer];
    const { messages } = this.#transcript;
    const doubt = finish.type === 'doubtful' ? finish.remark : undefined;
    if (doubt && (this.#format || !answer)) throw new Error(doubt);
    // A model may have nothing to add to what its tools did, and failing would invite a second run.
    const usedTools = messages.some(({ role }) => role === 'tool');
    if (!answer && (this.#format || !usedTools)) throw new Error(BLANK);

    if (this.#equipment.profile.history) {
      turn.remember(...messages, ...(answer ? [] : [NO_ANSWER]));
      keepWindow(turn, this.#equipment, window);
    }
    if (doubt || !answer) return turn.complete(doubt ?? BLANK);
    // In place of what was streamed, which may begin with remarks on the way to the answer.
    return this.#format ? this.#format.dataIn(answer) : answer;
  }
}
