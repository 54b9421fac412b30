import { Ajv, type ValidateFunction } from 'ajv';
import formats from 'ajv-formats';
import type { JsonObject, SendMessageRequest } from '../../machines/protocol/a2a.js';
import { type Lineage, OUTFITTER_KEY, type OwnLineage } from '../../machines/protocol/lineage.js';
import { invalidParams } from '../../machines/protocol/protocol-error.js';
import { fieldOf } from '../operations/shape.js';

const word = { type: 'string', minLength: 1 };

function closed(properties: object, required: string[] = []): object {
  return { type: 'object', additionalProperties: false, properties, required };
}

const locator = closed(
  {
    agentInterface: { type: 'string', format: 'uri' },
    protocolBinding: word,
    protocolVersion: { type: 'string', pattern: '^[0-9]+\\.[0-9]+$' },
    tenant: { type: 'string' },
    taskId: word,
  },
  ['agentInterface', 'protocolBinding', 'protocolVersion', 'taskId'],
);

const payload = closed({
  ticketRunId: word,
  task: locator,
  parent: locator,
  retryOf: locator,
  supersedes: locator,
  policyDigest: { type: 'string', pattern: '^sha256:[0-9a-f]{64}$' },
  evidence: { type: 'array', items: word },
  idempotency: closed({ messageId: word, scope: word }),
});

/** A payload goes into the task's metadata again each time that evidence is added. */
const MAX_PAYLOAD_CHARS = 256 * 1024;

let validate: ValidateFunction<Lineage> | undefined;

function parseLineage(value: unknown, root: string): Lineage {
  if (JSON.stringify(value).length > MAX_PAYLOAD_CHARS) {
    throw invalidParams(root, `must not be longer than ${MAX_PAYLOAD_CHARS} characters`);
  }
  validate ??= new Ajv({ formats: { uri: formats.default.get('uri') } }).compile<Lineage>(payload);
  if (validate(value)) return value;
  const [error] = validate.errors ?? [];
  const isUnknown = error?.keyword === 'additionalProperties';
  const problem = isUnknown ? 'is not a field of this extension' : (error?.message ?? '');
  throw invalidParams(
    error ? fieldOf(root, error) : root,
    error?.keyword === 'required' ? 'is required' : problem,
  );
}

/** What the caller says of the task's lineage, without the two fields that are the server's. */
export function claimedLineage(
  { message, metadata }: SendMessageRequest,
  principal: string,
): Lineage | undefined {
  const inMessage = message.metadata?.[OUTFITTER_KEY];
  const given = inMessage === undefined ? metadata?.[OUTFITTER_KEY] : inMessage;
  if (given === undefined) return undefined;
  const root = `${inMessage === undefined ? '' : 'message.'}metadata.${OUTFITTER_KEY}`;
  const { task: _ownLocator, idempotency = {}, ...claimed } = parseLineage(given, root);
  if ((idempotency.messageId ?? message.messageId) !== message.messageId) {
    throw invalidParams(`${root}.idempotency.messageId`, 'is not the id of this message');
  }
  if ((idempotency.scope ?? principal) !== principal) {
    throw invalidParams(`${root}.idempotency.scope`, `is not your principal, ${principal}`);
  }
  return claimed;
}

/** A later claim replaces earlier links. Evidence only grows. */
export function extendLineage(lineage: OwnLineage, more: Lineage): OwnLineage {
  const evidence = [...new Set([...(lineage.evidence ?? []), ...(more.evidence ?? [])])];
  return { ...lineage, ...more, ...(more.evidence && { evidence }) };
}

export function withEvidence(lineage: OwnLineage, evidence: unknown): OwnLineage {
  const extended = extendLineage(lineage, parseLineage({ evidence }, OUTFITTER_KEY));
  parseLineage(extended, OUTFITTER_KEY);
  return extended;
}

export function lineageMetadata(lineage: OwnLineage): JsonObject {
  return { [OUTFITTER_KEY]: lineage };
}
