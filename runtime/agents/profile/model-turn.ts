import type { Json } from '../../../machines/protocol/a2a.js';
import type { Ending, Turn } from '../../agent.js';
import { backstageOf, SAFE, stepIn } from '../../steps/backstage.js';
import { memoOf, passUp, signed } from '../subagents/delegation.js';
import {
  type HistoryWindow,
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
import { type Means, ToolCalls } from './tool-calls.js';
import { userMessage } from './user-message.js';

const DEFAULT_MAX_STEPS = 20;
/** A history that is far ahead of its summary is caught up with over several tasks. */
const MAX_SUMMARY_CALLS = 8;
const BLANK = 'The model ended without an answer.';

export type Equipment = Speaker & Means;

/**
 * One turn of a model profile: the model and its tools by turns, until it answers or must wait. In a
 * resumable turn it is replayed, and builds its transcript again from what its steps have recorded.
 */
export class ModelTurn {
  readonly #equipment: Equipment;
  readonly #turn: Turn;
  readonly #transcript: Transcript;
  readonly #calls: ToolCalls;
  readonly #format?: OutputFormat;
  readonly #stateAtFirst: string;
  #paused = false;
  /** What the model has said since its last call of a tool. */
  #answer = '';
  /** What goes before the next text that is streamed. */
  #gap = '';

  constructor(equipment: Equipment, turn: Turn) {
    this.#equipment = equipment;
    this.#turn = turn;
    this.#stateAtFirst = JSON.stringify(turn.state);
    this.#format = turn.outputSchema && formatFor(turn.outputSchema);
    this.#transcript = (turn.memo as Transcript | undefined) ?? {
      messages: [userMessage(turn.message.parts)],
      steps: 0,
      calls: [],
      questions: [],
    };
    this.#calls = new ToolCalls(equipment, turn, this.#transcript);
  }

  async run(): Promise<unknown> {
    const turn = this.#turn;
    const { canStep, hold } = backstageOf(turn);
    const letGo = canStep() ? hold(() => this.#held()) : undefined;
    try {
      return await this.#converse();
    } finally {
      const children = pausedChildrenOf(this.#transcript);
      if (children.length > 0 && (!this.#paused || turn.signal.aborted)) {
        const abandon = (): Promise<void> => this.#equipment.delegation.abandon(children);
        await stepIn(turn, 'cancel subagents', abandon, SAFE);
      }
      letGo?.();
    }
  }

  #held(): Json | undefined {
    const children = pausedChildrenOf(this.#transcript);
    return children.length > 0 ? memoOf(children) : undefined;
  }

  async #converse(): Promise<unknown> {
    const [turn, calls, transcript] = [this.#turn, this.#calls, this.#transcript];
    const answered = calls.firstWaiting();
    if (answered) await calls.resume(...answered, turn);

    for (;;) {
      for (let waiting; (waiting = calls.firstWaiting());) {
        const [call, wait] = waiting;
        if (!this.#asksInPlace(wait)) return this.#pause(wait);
        const parts = wait.on === 'subagent' ? signed(wait.subagent, wait.pause.parts) : wait.parts;
        await calls.resume(call, wait, await turn.ask(calls.nameOf(call), parts));
      }
      if (transcript.calls.length > 0)
        transcript.messages.push(...resultsOf(transcript.calls.splice(0)));

      transcript.window ??= await this.#openWindow();
      const reply = await this.#nextReply(transcript.window);
      if (reply.toolCalls.length > 0) await this.#startToolCalls(reply);
      else if (reply.finish.type === 'paused') this.#checkSteps('had not finished');
      else return this.#finish(reply);
    }
  }

  /**
   * `turn.ask` stores its answer, which a credential must not be, and a wait would lose one that the
   * turn has. A subagent's question is for its parent's model. A change to the session's state must be
   * committed before other tasks run. Each of these ends the turn instead.
   */
  #asksInPlace(wait: Wait): boolean {
    const { canStep, hasCredential, scope } = backstageOf(this.#turn);
    if (!canStep() || hasCredential) return false;
    if (scope === '' && JSON.stringify(this.#turn.state) !== this.#stateAtFirst) return false;
    if (wait.on === 'subagent') return wait.pause.kind !== 'authorization';
    return wait.on !== 'answer' || scope === '';
  }

  async #openWindow(): Promise<HistoryWindow> {
    const [turn, equipment] = [this.#turn, this.#equipment];
    // A step, since other tasks may add to the history while this one waits.
    const open = (): Promise<HistoryWindow> => openWindow(turn, equipment);
    const window = await (equipment.profile.history ? stepIn(turn, 'history', open, SAFE) : open());
    for (let calls = 0; calls < MAX_SUMMARY_CALLS && wantsSummary(equipment, window); calls++) {
      const result = await stepIn(turn, 'summary', () => summarize(turn, equipment, window), SAFE);
      if ('problem' in result) {
        // To fail here would be to fail every later task in the context.
        turn.progress(`Going on without a new summary of the conversation: ${result.problem}`);
        break;
      }
      window.summary = result;
    }
    return window;
  }

  async #nextReply(window: HistoryWindow): Promise<ModelCallResult> {
    const transcript = this.#transcript;
    const request = {
      name: `model ${transcript.steps + 1}`,
      window,
      messages: transcript.messages,
      tools: this.#equipment.toolbox.declarationsFor(this.#turn.caller),
      schema: this.#format?.schema,
      gap: this.#gap,
    };
    const call = async (): Promise<ModelCallResult> =>
      this.#vetted(await callModel(this.#turn, this.#equipment, request));
    const reply = await stepIn(this.#turn, request.name, call, SAFE);
    transcript.messages.push(...reply.messages);
    transcript.window = reply.window;
    transcript.steps++;
    this.#answer += reply.text;
    if (reply.text) this.#gap = '';
    return reply;
  }

  /** Inside the step, so that a retry asks the model again for a reply that was of no use. */
  #vetted(reply: ModelCallResult): ModelCallResult {
    const { finish, toolCalls, text } = reply;
    const answer = this.#answer + text;
    const needsMore = this.#format !== undefined || !answer;
    if (finish.type === 'doubtful' && (needsMore || toolCalls.length > 0)) {
      throw new Error(finish.remark);
    }
    if (toolCalls.length > 0 || finish.type === 'paused') return reply;
    // A model may have nothing to add to what its tools did, and failing would invite a second run.
    const usedTools = this.#transcript.messages.some(({ role }) => role === 'tool');
    if (!answer && (this.#format || !usedTools)) throw new Error(BLANK);
    this.#format?.dataIn(answer);
    return reply;
  }

  #checkSteps(unfinished: string): void {
    const { maxSteps = DEFAULT_MAX_STEPS } = this.#equipment.profile;
    if (this.#transcript.steps < maxSteps) return;
    throw new Error(`the model ${unfinished} after max_steps (${maxSteps})`);
  }

  async #startToolCalls({ toolCalls }: ModelCallResult): Promise<void> {
    // Before the calls run: the model would never hear how they went.
    this.#checkSteps('was still calling tools');
    if (this.#answer) [this.#answer, this.#gap] = ['', '\n\n'];
    await this.#calls.start(toolCalls);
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
    if (this.#equipment.profile.history) {
      turn.remember(...messages, ...(answer ? [] : [NO_ANSWER]));
      keepWindow(turn, this.#equipment, window);
    }
    if (doubt || !answer) return turn.complete(doubt ?? BLANK);
    // In place of what was streamed, which may begin with remarks on the way to the answer.
    return this.#format ? this.#format.dataIn(answer) : answer;
  }
}
