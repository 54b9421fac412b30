/** How a pause says that it wants the caller's consent, and how the caller gives it. */
import { randomUUID } from 'node:crypto';
import { type Json, type Message, type Part, textOf } from '../../../machines/protocol/a2a.js';
import { addressedTo } from '../../../machines/protocol/approvals.js';
import { isObject } from '../../json.js';
import { optionalRole } from '../../operations/roles.js';
import { checkKeys } from '../../option-kinds.js';

const APPROVAL_TYPE = 'urn:a2a-troupe:approval:v1';

/** Characters that could hide or reorder part of what the caller is asked to agree to. */
const INVISIBLE = /[\p{Cf}\u007f-\u009f\u2028\u2029]/gu;

const escaped = (character: string): string =>
  character.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);

/**
 * The parts of a pause that asks for consent. A parent passes such a pause up to its own caller,
 * where it would give any other question to its model. With a `role`, only a holder of it can
 * answer, and never the task's own principal.
 *
 * @example
 * if (turn.memo === undefined) return turn.inputRequired(approvalRequest('deploy', plan), plan);
 */
export function approvalRequest(
  tool: string,
  input: Json,
  options: { role?: string } = {},
): Part[] {
  checkKeys('option', options, ['role']);
  const shown = JSON.stringify(input, null, 2).replace(INVISIBLE, escaped);
  return addressedTo(optionalRole('role', options.role), [
    { text: `Run ${tool} with these arguments? Answer yes or no.\n${shown}` },
    {
      data: { type: APPROVAL_TYPE, id: randomUUID(), tool, arguments: input },
      mediaType: 'application/json',
    },
  ]);
}

function requestIn(parts: Part[]): Record<string, unknown> | undefined {
  const objects = parts.flatMap(({ data }) => (isObject(data) ? [data] : []));
  return objects.find(({ type }) => type === APPROVAL_TYPE);
}

export function asksForApproval(parts: Part[]): boolean {
  return requestIn(parts) !== undefined;
}

function verdictIn(part: Part, id: unknown): boolean | undefined {
  if (isObject(part.data)) {
    const { approved, id: answered = id } = part.data;
    return typeof approved === 'boolean' && (id === undefined || answered === id)
      ? approved
      : undefined;
  }
  const word = textOf([part]).trim();
  if (/^(yes|y|approved?)[.!]?$/i.test(word)) return true;
  return /^(no|n|deny|denied)[.!]?$/i.test(word) ? false : undefined;
}

/** Whether the caller said yes or no. Nothing unless every part of the answer says the same. */
export function verdictOf(request: Part[], answer: Part[]): boolean | undefined {
  const id = requestIn(request)?.id;
  const [first, ...others] = answer.map((part) => verdictIn(part, id));
  return others.every((other) => other === first) ? first : undefined;
}

/**
 * Whether an answer is a yes or a no, in words or as `{ "approved": true }`. For anything else it
 * returns nothing: ask again. Given the `request`, it also takes no answer that names another's id.
 *
 * @example
 * if (parseApproval(turn.message)) return deploy(turn.memo);
 */
export function parseApproval(
  answer: Pick<Message, 'parts'> | Part[] | string,
  request: Part[] = [],
): boolean | undefined {
  if (typeof answer === 'string') return verdictOf(request, [{ text: answer }]);
  return verdictOf(request, Array.isArray(answer) ? answer : answer.parts);
}
