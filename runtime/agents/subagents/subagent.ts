import type { Json, JsonObject, Part } from '../../../machines/protocol/a2a.js';
import { TroupeError } from '../../../machines/protocol/errors.js';
import type { Turn } from '../../agent.js';
import { StepFailedError, StepInterruptedError } from '../../steps/contract.js';

/** The tool with which a parent's model replies to a child's question. */
export const ANSWER_TOOL = 'answer_subagent';

/**
 * An agent that another can hand work to, in this process or across the network. It keeps nothing
 * between calls: all that a paused child needs is in its `Pause`, which is JSON, so the parent can
 * put it in its memo and carry on after a restart.
 *
 * `delegate` and `answer` report the child's progress through `turn`, cancel the child when
 * `turn.signal` aborts, and throw if the child fails or rejects the work.
 */
export interface Subagent {
  /** Fit to be a tool's name: letters, digits, `_` and `-`. */
  readonly name: string;
  readonly description: string;
  /** It is offered only to a caller with this role. */
  readonly requireRole?: string;
  /** Each kind takes other steps, so one cannot go on from those of another. */
  readonly kind: 'remote' | 'local' | 'resumable';

  /** Starts the child on a conversation of its own, which holds nothing but `text`. */
  delegate(turn: Turn, text: string, outputSchema?: JsonObject): Promise<Outcome>;
  /** Carries on from a pause. Use each pause once: the child may act on the answer. */
  answer(turn: Turn, pause: Pause, text: string): Promise<Outcome>;
  /** Cancels a paused child that will get no answer. Never rejects. */
  abandon(pause: Pause): Promise<void>;
}

export type Outcome = Result | Pause;

export type Result = {
  kind: 'result';
  /** Text, unless the child answered with nothing but data. */
  value: Json;
};

/**
 * | `kind` | Who answers |
 * | --- | --- |
 * | `question` | the parent's model |
 * | `approval`, `authorization` | the parent's caller. No model may see the answer, or give it |
 */
export type Pause = {
  kind: 'question' | 'approval' | 'authorization';
  /** What the child asks. For an approval, pausing with these parts passes the request on. */
  parts: Part[];
  /** JSON, for the subagent that made it. It may hold the child's conversation: show it to no one. */
  handle: unknown;
};

/** The child may have done the work, or may still be at it, so it must not be asked again. */
export class UnknownOutcome extends TroupeError {}

/** In the metadata of a task that has failed for such an outcome. */
export const OUTCOME_KEY = 'troupe_outcome';

/** Whether the work may have been done. A step records the name of an error, and not its class. */
export function isInDoubt(error: unknown): boolean {
  if (error instanceof StepFailedError) return error.name === UnknownOutcome.name;
  return error instanceof UnknownOutcome || error instanceof StepInterruptedError;
}

function wordsOf({ text, data, url, filename, mediaType }: Part): string {
  if (text !== undefined) return text;
  if (data !== undefined) return JSON.stringify(data);
  return `[file: ${[filename, mediaType, url].filter(Boolean).join(', ')}]`;
}

/** Parts as a model can read them. A file is only named. */
export function readable(parts: Part[]): string {
  return parts.map(wordsOf).join('\n');
}

export function resultOf(parts: Part[]): Result {
  const data = parts.length === 1 ? parts[0]?.data : undefined;
  return { kind: 'result', value: data === undefined ? readable(parts) : data };
}
