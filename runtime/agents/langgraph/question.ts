import type { Interrupt } from '@langchain/langgraph';
import type { Json, Part } from '../../../machines/protocol/a2a.js';
import { propertyOf } from '../../../machines/protocol/errors.js';
import type { Turn } from '../../agent.js';
import { isObject } from '../../json.js';
import { approvalRequest, asksForApproval, verdictOf } from '../subagents/approval.js';
import { type Review, reviewIn } from './review.js';

/** What a stopped graph asks of the caller. */
export type Question = {
  parts: Part[];
  /** The `interrupt()` that asks. A breakpoint has none. */
  interruptId?: string;
  /** The interrupt's `responseSchema` wants something other than text. */
  wantsJson?: boolean;
};

function partsOf(value: unknown): Part[] {
  if (typeof value === 'string') return [{ text: value }];
  if (value === undefined || value === null) return [{ text: 'The graph waits for an answer.' }];
  if (Array.isArray(value) && value.every(isObject) && asksForApproval(value)) return value;
  const text = JSON.stringify(value, null, 2);
  const data = JSON.parse(text) as Json;
  return [...(reviewIn(data)?.request() ?? [{ text }]), { data, mediaType: 'application/json' }];
}

export function questionOf({ id, value, response_schema: schema }: Interrupt<unknown>): Question {
  const wantsJson = schema !== undefined && propertyOf(schema, 'type') !== 'string';
  return { parts: partsOf(value), interruptId: id, wantsJson };
}

/** `interruptBefore` and `interruptAfter` take no answer but leave to go on. */
export function breakpointQuestion(next: string[], lastMessage: unknown): Question {
  const toolCalls = (propertyOf(lastMessage, 'tool_calls') ?? []) as Json;
  return { parts: approvalRequest(next.join(', '), toolCalls) };
}

/** A no that the graph has no way to hear. */
export const REFUSAL = Symbol('refusal');

function decisionOn({ yes, no, field }: Review, request: Part[], answer: Part[]): unknown {
  const approved = verdictOf(request, answer);
  if (approved !== undefined) return approved ? yes : (no ?? REFUSAL);
  return answer.find(({ data }) => isObject(data) && field in data)?.data;
}

/**
 * What `interrupt()` is to return: the caller's data if there is any, or else the text. For an
 * approval it is the verdict, and nothing if the caller said neither yes nor no.
 */
export function answerTo(
  { parts, interruptId, wantsJson }: Question,
  { message, text }: Turn,
): unknown {
  const review = reviewIn(parts.at(-1)?.data);
  if (review) return decisionOn(review, parts, message.parts);
  if (asksForApproval(parts)) {
    const approved = verdictOf(parts, message.parts);
    return approved === false && interruptId === undefined ? REFUSAL : approved;
  }
  const withData = message.parts.find(({ data }) => data !== undefined);
  if (withData) return withData.data;
  try {
    return wantsJson ? JSON.parse(text) : text;
  } catch {
    // The schema has the last word, and says what is wrong with it.
    return text;
  }
}
