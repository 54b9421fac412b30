/** Messages that bend the specification, but can mean only one thing. `--lenient` takes them. */
import { randomUUID } from 'node:crypto';
import { invalidParams } from '../../machines/protocol/protocol-error.js';
import { isObject } from '../../runtime/json.js';
import { type Method, METHODS } from './methods.js';

type Fields = Record<string, unknown>;

interface Bend {
  field: string;
  problem: string;
  /** Finishes the sentence "a server with --lenient …". */
  remedy: string;
  mend(message: Fields): void;
}

const SENDS: Method[] = [METHODS.SendMessage, METHODS.SendStreamingMessage];

/** Alone, `data: null` is a part whose value is null. */
const hasIdleData = (part: unknown): part is Fields =>
  isObject(part) && part.data === null && (part.text ?? part.raw ?? part.url ?? null) !== null;

function* bendsIn({ messageId, message_id, role, parts }: Fields): Generator<Bend> {
  if ((messageId ?? message_id ?? '') === '') {
    yield {
      field: 'message.messageId',
      problem: 'is required',
      remedy: 'makes one up, and then cannot tell a resend',
      mend: (message) => (message.messageId = randomUUID()),
    };
  }
  if (typeof role === 'string' && role.toLowerCase() === 'user') {
    yield {
      field: 'message.role',
      problem: 'must be one of ROLE_USER, ROLE_AGENT',
      remedy: `takes "${role}" too`,
      mend: (message) => (message.role = 'ROLE_USER'),
    };
  }
  if (Array.isArray(parts) && parts.some(hasIdleData)) {
    const tidy = (part: unknown): unknown =>
      hasIdleData(part) ? { ...part, data: undefined } : part;
    yield {
      field: `message.parts[${parts.findIndex(hasIdleData)}]`,
      problem: 'must have exactly one of text, raw, url, data',
      remedy: 'ignores "data": null beside another',
      mend: (message) => (message.parts = parts.map(tidy)),
    };
  }
}

/** A method's params as the specification has them. Unless `lenient`, a bend is refused. */
export function straightened(method: Method, params: unknown, lenient: boolean): unknown {
  if (!SENDS.includes(method) || !isObject(params) || !isObject(params.message)) return params;
  const message = { ...params.message };
  for (const bend of bendsIn(params.message)) {
    if (lenient) bend.mend(message);
    else throw invalidParams(bend.field, `${bend.problem}; a server with --lenient ${bend.remedy}`);
  }
  return { ...params, message };
}
