import type { Json } from '../../../machines/protocol/a2a.js';
import { roleAskedBy } from '../../../machines/protocol/approvals.js';
import type { Turn } from '../../agent.js';
import { isBudgetSpent } from '../../budget.js';
import type { Secrets } from '../../services/secrets.js';
import { backstageOf, SAFE, scoped, stepIn } from '../../steps/backstage.js';
import { StepInterruptedError } from '../../steps/contract.js';
import { stepWithState } from '../../steps/with-state.js';
import { approvalRequest, verdictOf } from '../subagents/approval.js';
import { credentialsIn, safeMessageOf } from '../subagents/authorization.js';
import { callersAnswerTo, type Delegation, type PausedChild } from '../subagents/delegation.js';
import { isInDoubt, readable } from '../subagents/subagent.js';
import { bounded } from './large-results.js';
import { type OfferContext, outputOf, standingOf } from './offer.js';
import type { Toolbox } from './toolbox.js';
import type { Standing, ToolCall, Transcript, Wait } from './transcript.js';

function denial(role: string | undefined): Standing {
  const who = role === undefined ? 'The caller' : `Someone with the role ${role}`;
  return { type: 'execution-denied', reason: `${who} denied this call, so it did not run.` };
}

const LEFT_IN_DOUBT: Standing = {
  type: 'text',
  value:
    'This call was cut off, so it may or may not have had its effect. ' +
    'The caller chose not to run it again. Do not repeat it.',
};

type Rerun = Extract<Wait, { on: 'rerun' }>;

type Resent = Pick<Rerun, 'child' | 'answer'>;

function rerunRequest(call: ToolCall, reason: string, resent?: Resent): Rerun {
  const { toolName, input } = call;
  const role = resent ? roleAskedBy(resent.child?.pause.parts) : call.approver;
  const [question, ...rest] = approvalRequest(toolName, input as Json, { role });
  const again = resent ? 'gives it your last answer again' : 'runs it again';
  const doubt = `A call of ${toolName} was cut off${reason}, so it may or may not have had its effect. A yes ${again}.`;
  const parts = [{ text: `${doubt}\n${question?.text}` }, ...rest];
  return { type: 'wait', on: 'rerun', parts, ...resent };
}

export interface Means {
  secrets: Secrets;
  toolbox: Toolbox;
  delegation: Delegation;
}

/** The caller's reply to a call that waits. */
export type Reply = Pick<Turn, 'text' | 'message'>;

/** Runs the model's calls in one turn. The AI SDK never does, so none can get round an approval. */
export class ToolCalls {
  readonly #means: Means;
  readonly #turn: Turn;
  readonly #transcript: Transcript;
  /** What this turn's errors must not repeat. */
  readonly #credentials: string[];

  constructor(means: Means, turn: Turn, transcript: Transcript) {
    this.#means = means;
    this.#turn = turn;
    this.#transcript = transcript;
    const [, answered] = this.firstWaiting() ?? [];
    const pause = answered?.on === 'subagent' ? answered.pause : undefined;
    this.#credentials = credentialsIn(turn, pause);
  }

  /** The caller is asked about one call at a time, in the model's order. */
  firstWaiting(): [ToolCall, Wait] | undefined {
    for (const call of this.#transcript.calls) {
      if (call.standing?.type === 'wait') return [call, call.standing];
    }
    return undefined;
  }

  /** No other run of a call in the task has it. The model's own ids may repeat. */
  nameOf(call: ToolCall): string {
    const { steps, calls } = this.#transcript;
    const again = call.reruns ? `, run ${call.reruns + 1}` : '';
    return `${call.toolName} ${steps}.${calls.indexOf(call) + 1}${again}`;
  }

  /** Resolves when each call has its result, or says what it has to wait for. */
  async start(calls: ToolCall[]): Promise<void> {
    this.#transcript.calls = calls;
    for (const call of calls) this.#trace(call);
    const screen = async (
      call: ToolCall,
    ): Promise<{ kind: string; standing?: Standing | null }> => ({
      kind: this.#kindOf(call),
      standing: call.standing ?? (await this.#screen(call)),
    });
    const name = `check calls ${this.#transcript.steps}`;
    const screened = await stepIn(this.#turn, name, () => Promise.all(calls.map(screen)), SAFE);
    const started = calls.map((call, index) => {
      const { kind, standing } = screened[index] ?? {};
      call.kind = kind;
      return this.#settle(call, async () => standing ?? this.#run(call));
    });
    // No tool may outlive the turn, even if another has failed it.
    await Promise.allSettled(started);
    await Promise.all(started);
  }

  /** Gives the caller's reply to the call that was waiting for it. */
  resume(call: ToolCall, wait: Wait, reply: Reply): Promise<void> {
    const { parts } = reply.message;
    // Should the turn fail from here on, a child that has had its answer is not one to abandon.
    call.standing = undefined;
    return this.#settle(call, async () => {
      if (wait.on === 'answer') {
        call.files = parts.filter(({ raw, url }) => (raw ?? url) !== undefined);
        return this.#told(call, this.#turn, async () => outputOf(readable(parts)));
      }
      if (wait.on === 'subagent') {
        const answer = callersAnswerTo(wait, reply);
        return answer === undefined ? wait : this.#answer(call, wait, answer);
      }
      const approved = verdictOf(wait.parts, parts);
      if (approved === undefined) return wait;
      if (wait.on === 'rerun') return approved ? this.#rerun(call, wait) : this.#leave(call, wait);
      call.approver = roleAskedBy(wait.parts);
      return approved ? this.#run(call) : denial(call.approver);
    });
  }

  #answer(call: ToolCall, { subagent, pause }: PausedChild, answer: string): Promise<Standing> {
    const turn = scoped(this.#turn, this.nameOf(call));
    const child = { subagent, pause };
    const { questions } = this.#transcript;
    return this.#told(call, turn, async () =>
      standingOf(await this.#means.delegation.answer(child, answer, turn, questions)),
    ).catch((error: unknown) =>
      this.#doubt(call, error, pause.kind === 'authorization' ? { child } : { child, answer }),
    );
  }

  async #rerun(call: ToolCall, { child, answer }: Rerun): Promise<Standing> {
    this.#trace(call, { type: 'text', value: 'It was cut off, and the caller had it run again.' });
    call.reruns = (call.reruns ?? 0) + 1;
    this.#trace(call);
    if (!child) return this.#run(call);
    if (answer === undefined) return { type: 'wait', on: 'subagent', ...child };
    return this.#answer(call, child, answer);
  }

  async #leave(call: ToolCall, { child }: Rerun): Promise<Standing> {
    const abandon = (): Promise<void> => this.#means.delegation.abandon(child ? [child] : []);
    if (child) await stepIn(this.#turn, `cancel ${this.nameOf(call)}`, abandon, SAFE);
    return LEFT_IN_DOUBT;
  }

  #kindOf(call: ToolCall): string {
    return this.#means.toolbox.offerFor(call)?.kind ?? 'tool';
  }

  #contextOf({ toolCallId }: ToolCall, turn: Turn): OfferContext {
    return { toolCallId, abortSignal: turn.signal, turn, transcript: this.#transcript };
  }

  /** What keeps a call from running, if anything does. */
  #screen(call: ToolCall): Promise<Standing | null> {
    return this.#told(call, this.#turn, async (): Promise<Wait | null> => {
      const context = this.#contextOf(call, this.#turn);
      const consent = await this.#means.toolbox.consentFor(call, context);
      if (!consent) return null;
      const parts = approvalRequest(
        call.toolName,
        call.input as Json,
        consent === true ? {} : consent,
      );
      return { type: 'wait', on: 'approval', parts };
    });
  }

  #run(call: ToolCall): Promise<Standing> {
    const { toolbox } = this.#means;
    const name = this.nameOf(call);
    const runIn = (turn: Turn, key?: string): Promise<Standing> =>
      this.#told(call, turn, async () => {
        const { offer, input } = await toolbox.prepare(call, turn.caller);
        turn.signal.throwIfAborted();
        turn.progress(`Calling ${call.toolName}`);
        return offer.run(input, { ...this.#contextOf(call, turn), key });
      });
    const { canStep, fail } = backstageOf(this.#turn);
    // It would find none of its steps, and do their work again.
    if (canStep() && call.kind && call.kind !== this.#kindOf(call)) {
      const problem = `${call.toolName} was removed or became another kind of subagent after this task had called it`;
      const error = new Error(`${problem}; put it back, and retry with --keep-steps`);
      fail(error);
      throw error;
    }
    const { kind, idempotent } = toolbox.offerFor(call) ?? {};
    if (kind) return runIn(scoped(this.#turn, name));
    // The step throws only what `#told` lets through, which is a doubt.
    const options = { idempotent, retries: idempotent ? 2 : 0, retryIf: isInDoubt };
    return stepWithState(this.#turn, name, (turn, { key }) => runIn(turn, key), options);
  }

  /** A failure is the model's to deal with, unless trying again could do the work twice. */
  async #told<T extends Standing | null>(
    call: ToolCall,
    turn: Turn,
    work: () => Promise<T>,
  ): Promise<T | Standing> {
    const standing: Standing | null = await work().catch((error: unknown): Standing => {
      if (turn.signal.aborted || isInDoubt(error) || isBudgetSpent(error)) throw error;
      return { type: 'error-text', value: this.#safe(error) };
    });
    if (!standing || standing.type === 'wait') return standing as T;
    return bounded(turn, call.toolName, standing);
  }

  async #settle(call: ToolCall, work: () => Promise<Standing>): Promise<void> {
    try {
      call.standing = await work().catch((error: unknown) => this.#doubt(call, error));
    } catch (error) {
      this.#trace(call, { type: 'error-text', value: this.#safe(error) });
      throw error;
    }
    if (call.standing.type !== 'wait') this.#trace(call, call.standing);
  }

  /** With steps, a call in doubt is the caller's to decide. Without, it fails the task. */
  #doubt(call: ToolCall, error: unknown, resent?: Resent): Rerun {
    if (!isInDoubt(error) || !backstageOf(this.#turn).canStep()) throw error;
    const reason = error instanceof StepInterruptedError ? '' : ` (${this.#safe(error)})`;
    return rerunRequest(call, reason, resent);
  }

  #safe(error: unknown): string {
    return safeMessageOf(error, this.#means.secrets, this.#credentials);
  }

  #trace(call: ToolCall, told?: Exclude<Standing, Wait>): void {
    const { scope, trace } = backstageOf(this.#turn);
    const name = scope + this.nameOf(call);
    if (!told) return trace({ name, input: (call.input ?? null) as Json });
    const output = ('value' in told ? told.value : (told.reason ?? null)) as Json;
    trace({ name, output, failed: /^error|denied/.test(told.type) || undefined });
  }
}
