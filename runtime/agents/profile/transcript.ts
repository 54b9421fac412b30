import type { ModelMessage, ToolResultPart } from 'ai';
import type { Part } from '../../../machines/protocol/a2a.js';
import type { PausedChild, Question } from '../subagents/delegation.js';
import { userMessage } from './user-message.js';

/**
 * One task's conversation with the model. It is the memo of a paused task, so its shape is part of
 * the stored format. Its messages join the session's history only when the task completes.
 */
export interface Transcript {
  messages: ModelMessage[];
  /** How often the model has been called. */
  steps: number;
  /** The tool calls of the model's last message, until every one has its result. */
  calls: ToolCall[];
  /** Subagents whose question the model has not answered yet. */
  questions: Question[];
  /** Set before the model is first called. A memo of an earlier release has none. */
  window?: HistoryWindow;
}

export interface Summary {
  text: string;
  /** It covers the history up to this place. */
  end: number;
}

/** What the model is sent of the history. Places count its messages, and then the task's own. */
export interface HistoryWindow {
  start: number;
  /** Where the history ended when the task began. What the model has seen then never changes. */
  end: number;
  /** Signed thinking before this place is left out, since what it followed has changed. */
  thinkingStart: number;
  summary?: Summary;
}

export interface ToolCall {
  toolCallId: string;
  toolName: string;
  input: unknown;
  /** Nothing until the call has been looked at. */
  standing?: Standing;
  /** Those in the caller's answer to it. */
  files?: Part[];
  /** What its name stood for when the model made it: `tool`, or a kind of subagent. */
  kind?: string;
  /** The role that approved it, which must then approve a second run too. */
  approver?: string;
  /** How often the caller has had it run again. */
  reruns?: number;
}

export type ToolOutput = ToolResultPart['output'];

/** What a call needs from the caller before it can have a result. */
export type Wait =
  | { type: 'wait'; on: 'approval' | 'answer'; parts: Part[] }
  /** With a `child`, only the caller's answer to it is in doubt. A credential is not kept. */
  | { type: 'wait'; on: 'rerun'; parts: Part[]; child?: PausedChild; answer?: string }
  | ({ type: 'wait'; on: 'subagent' } & PausedChild);

export type Standing = ToolOutput | Wait;

export function pausedChildrenOf({ calls, questions }: Transcript): PausedChild[] {
  const waiting = calls.flatMap(({ standing }) => {
    if (standing?.type !== 'wait') return [];
    if (standing.on === 'subagent') return standing;
    return (standing.on === 'rerun' && standing.child) || [];
  });
  return [...waiting, ...questions];
}

/** The messages that answer the open calls, once none of them waits. */
export function resultsOf(toolCalls: ToolCall[]): ModelMessage[] {
  const content = toolCalls.flatMap(
    ({ toolCallId, toolName, standing: output }): ToolResultPart[] =>
      output && output.type !== 'wait'
        ? [{ type: 'tool-result', toolCallId, toolName, output }]
        : [],
  );
  // Not every provider takes a file as a tool's result.
  const files = toolCalls.flatMap((toolCall) => toolCall.files ?? []);
  return [{ role: 'tool', content }, ...(files.length > 0 ? [userMessage(files)] : [])];
}
