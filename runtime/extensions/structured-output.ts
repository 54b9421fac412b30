/** Kedi's structured output, version 1: the caller sends a JSON Schema, and the result fits it. */
import type { Json, JsonObject } from '../../machines/protocol/a2a.js';
import type { AgentExtension } from '../../machines/protocol/agent-card.js';
import type { Carry } from '../../storage/records.js';
import type { ArtifactInput, TurnRequest } from '../agent.js';
import { copyJsonObject, isObject } from '../json.js';

export const STRUCTURED_OUTPUT_URI =
  'https://docs.kedi-lang.org/a2a/extensions/structured-output/v1/';

/** The key of the request in `SendMessageRequest.metadata`. */
export const STRUCTURED_OUTPUT_KEY = 'kediStructuredOutput';

export const STRUCTURED_RESULT_NAME = 'kedi-structured-output';

const ENCODINGS = ['json-utf8', 'protobuf-value'];

export type OutputRequest = NonNullable<Carry['output']>;

export function structuredOutputCard(maxSchemaBytes: number): AgentExtension {
  return {
    uri: STRUCTURED_OUTPUT_URI,
    description: "Returns a result that fits the request's JSON Schema",
    params: {
      version: 1,
      mode: 'request-schema',
      schemaDialect: 'https://json-schema.org/draft/2020-12/schema',
      maxSchemaBytes,
      resultArtifactName: STRUCTURED_RESULT_NAME,
      schemaEncodings: ENCODINGS,
      resultEncodings: ENCODINGS,
    },
  };
}

function refuse(problem: string): never {
  throw new Error(`the request for structured output is not valid: ${problem}`);
}

/** `schemaJson` wins, and a bad one is never made up for by `schema`. */
function schemaOf({ schema, schemaJson }: JsonObject, maxBytes: number): JsonObject {
  const text = schemaJson === undefined ? JSON.stringify(schema ?? null) : schemaJson;
  if (typeof text !== 'string') refuse('schemaJson must be a string');
  if (Buffer.byteLength(text) > maxBytes) {
    refuse(`the schema is larger than --max-schema-bytes (${maxBytes})`);
  }
  let parsed: unknown;
  try {
    parsed = JSON.parse(text);
  } catch {
    refuse('schemaJson is not JSON');
  }
  return copyJsonObject(parsed, 'the output schema');
}

/** What this turn's result must fit: what its message asks for, else what an earlier one did. */
export function outputRequestOf(
  { metadata, extensions }: TurnRequest,
  earlier: OutputRequest | undefined,
  maxBytes: number,
): OutputRequest | undefined {
  const given = metadata[STRUCTURED_OUTPUT_KEY];
  const isNamed = extensions.includes(STRUCTURED_OUTPUT_URI);
  if (given === undefined) {
    if (isNamed && !earlier) refuse(`it names the extension without ${STRUCTURED_OUTPUT_KEY}`);
    return earlier;
  }
  if (!isNamed) refuse(`it has ${STRUCTURED_OUTPUT_KEY} without naming ${STRUCTURED_OUTPUT_URI}`);
  if (!isObject(given) || given.version !== 1) refuse('its version must be 1');
  const { resultEncoding = 'protobuf-value' } = given;
  if (!ENCODINGS.some((known) => known === resultEncoding)) {
    refuse(`resultEncoding must be ${ENCODINGS.join(' or ')}`);
  }
  return { schema: schemaOf(given, maxBytes), asBytes: resultEncoding === 'json-utf8' };
}

export function structuredArtifact({ asBytes }: OutputRequest, data: Json): ArtifactInput {
  const content = asBytes
    ? { raw: Buffer.from(JSON.stringify(data)).toString('base64') }
    : { data };
  return {
    name: STRUCTURED_RESULT_NAME,
    extensions: [STRUCTURED_OUTPUT_URI],
    parts: [{ ...content, mediaType: 'application/json' }],
    lastChunk: true,
  };
}
