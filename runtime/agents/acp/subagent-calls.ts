import type { Part } from '../../../machines/protocol/a2a.js';
import type { Ending, Turn } from '../../agent.js';
import { holds } from '../../operations/roles.js';
import type { Secrets } from '../../services/secrets.js';
import { credentialsIn, safeMessageOf } from '../subagents/authorization.js';
import {
  callersAnswerTo,
  Delegation,
  passUp,
  type PausedChild,
  type Question,
  type Report,
  type SubagentTool,
} from '../subagents/delegation.js';
import { UnknownOutcome } from '../subagents/subagent.js';
import type { AcpSettings } from './options.js';

/** In the memo of a paused task, so part of the stored format. */
export type Unfinished = {
  /** Children that wait for the caller, who is asked about the first. */
  waiting: PausedChild[];
  /** Children that wait for the coding agent. */
  questions: Question[];
  /** What children have come back with since the coding agent last ran. */
  news: string[];
};

/** What the coding agent is told of a call. */
export type Reply = { text: string; failed?: boolean };

const WAITING: Reply = {
  text:
    'The subagent is waiting for the user. Do not call it again or do its work: end your turn, ' +
    'and you will be told the outcome.',
};

export function pausedChildrenOf({ waiting, questions }: Unfinished): PausedChild[] {
  return [...waiting, ...questions];
}

export function abandon(memo: unknown, { subagents }: AcpSettings): Promise<void> {
  return new Delegation(subagents).abandon(pausedChildrenOf(memo as Unfinished));
}

/**
 * A coding agent's calls of its subagents during one turn. A call cannot stay open through a pause,
 * as a model's does, so what comes of it afterwards reaches the coding agent as news.
 */
export class SubagentCalls {
  /** The parent's turn. Its signal also aborts when a child's outcome is unknown. */
  readonly turn: Turn;
  readonly #delegation: Delegation;
  readonly #secrets: Secrets;
  readonly #unfinished: Unfinished;
  /** What this turn's errors must not repeat. */
  readonly #credentials: string[];
  readonly #running = new Map<Promise<unknown>, AbortController>();
  readonly #giveUp = new AbortController();
  #paused = false;

  constructor(turn: Turn, { subagents, secrets }: AcpSettings) {
    this.turn = { ...turn, signal: AbortSignal.any([turn.signal, this.#giveUp.signal]) };
    this.#delegation = new Delegation(subagents);
    this.#secrets = secrets;
    const memo = turn.memo as Unfinished | undefined;
    this.#unfinished = memo ?? { waiting: [], questions: [], news: [] };
    this.#credentials = credentialsIn(turn, this.#unfinished.waiting[0]?.pause);
  }

  get tools(): SubagentTool[] {
    return this.#delegation.tools.filter(({ requireRole }) => holds(this.turn.caller, requireRole));
  }

  async callTool(tool: SubagentTool, input: unknown, withdrawn: AbortSignal): Promise<Reply> {
    const { waiting, questions } = this.#unfinished;
    this.turn.signal.throwIfAborted();
    if (waiting.some(({ subagent }) => subagent === tool.name)) {
      return { text: `This call did not run. ${WAITING.text}`, failed: true };
    }
    return this.#run((turn) => tool.run(input, turn, questions), withdrawn);
  }

  /** Gives the caller's message to the child that asked, unless it is neither a yes nor a no. */
  async hearCaller(): Promise<void> {
    const { waiting, questions, news } = this.#unfinished;
    const [child] = waiting;
    const answer = child && callersAnswerTo(child, this.turn);
    if (!child || answer === undefined) return;
    waiting.shift();
    const reply = await this.#run((turn) =>
      this.#delegation.answer(child, answer, turn, questions),
    );
    this.turn.signal.throwIfAborted();
    if (reply === WAITING) return;
    news.push(`The subagent ${child.subagent} ${reply.failed ? 'failed' : 'says'}:\n${reply.text}`);
  }

  takeNews(): string[] {
    return this.#unfinished.news.splice(0);
  }

  /** The caller's message is a child's answer. */
  get isWaiting(): boolean {
    return this.#unfinished.waiting.length > 0;
  }

  /**
   * Pauses with the first waiting child's request, or else with the coding agent's own, if there is
   * either. `more` joins the memo.
   */
  pause(own: Part[] | undefined, more: object): Ending | undefined {
    const [child] = this.#unfinished.waiting;
    const memo = { ...this.#unfinished, ...more };
    const ending = child
      ? passUp(child, this.turn, memo)
      : own && this.turn.inputRequired(own, memo);
    this.#paused = ending !== undefined;
    return ending;
  }

  /** Cancels the children that still work, since nothing is left to take their results. */
  async stop(): Promise<void> {
    for (const own of this.#running.values()) own.abort();
    await Promise.allSettled(this.#running.keys());
  }

  /** Cancels the paused children, unless they are in the memo of a pause. */
  async close(): Promise<void> {
    if (this.#paused && !this.turn.signal.aborted) return;
    await this.#delegation.abandon(pausedChildrenOf(this.#unfinished));
  }

  #run(work: (turn: Turn) => Promise<Report>, ...withdrawn: AbortSignal[]): Promise<Reply> {
    const own = new AbortController();
    const signal = AbortSignal.any([this.turn.signal, own.signal, ...withdrawn]);
    const replying = work({ ...this.turn, signal }).then(
      (report) => this.#replyTo(report),
      (error: unknown) => {
        // Told of it, a model would try again, and the work could be done twice.
        if (error instanceof UnknownOutcome) this.#giveUp.abort(error);
        return { text: safeMessageOf(error, this.#secrets, this.#credentials), failed: true };
      },
    );
    this.#running.set(replying, own);
    return replying.finally(() => this.#running.delete(replying));
  }

  #replyTo(report: Report): Reply {
    if ('told' in report) {
      return { text: typeof report.told === 'string' ? report.told : JSON.stringify(report.told) };
    }
    this.#unfinished.waiting.push(report);
    return WAITING;
  }
}
