import type { ModelMessage, ToolResultPart } from 'ai';
import type { Part } from '../../../machines/a2a.js';
import type { Pause } from '../subagents/subagent.js';

/**
 * One task's conversation with the model. It is the memo of a paused task, so its shape is part of
 * the stored format. Its messages join the session's history only when the task completes.
 */
export interface Exchange {
  messages: ModelMessage[];
  /** How often the model has been called. */
  steps: number;
  /** The calls of the model's last message, until every one has its result. */
  calls: Call[];
  /** Subagents whose question the model has not answered yet. */
  questions: (PausedChild & { id: string })[];
}

export interface Call {
  toolCallId: string;
  toolName: string;
  input: unknown;
  /** Nothing until the call has been looked at. */
  standing?: Standing;
}

export type ToolOutput = ToolResultPart['output'];

export type PausedChild = { subagent: string; pause: Pause };

/** What a call needs from the caller before it can have a result. */
export type Wait =
  | { type: 'wait'; on: 'approval'; parts: Part[] }
  | { type: 'wait'; on: 'answer'; parts: Part[] }
  | ({ type: 'wait'; on: 'subagent' } & PausedChild);

export type Standing = ToolOutput | Wait;

export function pausedChildrenOf({ calls, questions }: Exchange): PausedChild[] {
  const waiting = calls.flatMap(({ standing }) =>
    standing?.type === 'wait' && standing.on === 'subagent' ? [standing] : [],
  );
  return [...waiting, ...questions];
}

/** The message that answers the open calls, once none of them waits. */
export function resultsOf(calls: Call[]): ModelMessage {
  const content = calls.flatMap(({ toolCallId, toolName, standing: output }): ToolResultPart[] =>
    output && output.type !== 'wait' ? [{ type: 'tool-result', toolCallId, toolName, output }] : [],
  );
  return { role: 'tool', content };
}
