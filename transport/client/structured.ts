/** The caller's half of Kedi's structured output, version 1. */
import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec';
import type { Artifact, JsonObject } from '../../machines/protocol/a2a.js';
import type { AgentExtension } from '../../machines/protocol/agent-card.js';
import { type ErrorDetails, messageOf } from '../../machines/protocol/errors.js';
import { parseExactJson } from '../../runtime/extensions/exact-json.js';
import type { OutputSchema } from '../../runtime/extensions/output-schema.js';
import { STRUCTURED_RESULT_NAME } from '../../runtime/extensions/structured-output.js';
import { A2AStructuredOutputError } from './errors.js';
import type { Schema } from './remote.js';

/** The peer has a limit of its own, which its card states. */
const MAX_SCHEMA_BYTES = 1024 * 1024;

type Standard = StandardSchemaV1.Props & Partial<StandardJSONSchemaV1.Props>;

export interface Expectation extends OutputSchema {
  standard?: Standard;
}

function jsonSchemaOf({ jsonSchema, vendor }: Standard): object {
  // What travels is the schema's input: its transforms run here, on the result.
  if (jsonSchema) return jsonSchema.input({ target: 'draft-2020-12' });
  throw new Error(`this ${vendor} schema cannot write itself as JSON Schema; pass a JSON Schema`);
}

export async function expectationOf(schema: Schema): Promise<Expectation> {
  const { compileOutputSchema } = await import('../../runtime/extensions/output-schema.js');
  // Some libraries' schemas are functions.
  const standard: Standard | undefined = Reflect.get(Object(schema), '~standard');
  try {
    const compiled = compileOutputSchema(
      standard ? jsonSchemaOf(standard) : schema,
      MAX_SCHEMA_BYTES,
    );
    return { ...compiled, standard };
  } catch (cause) {
    throw new A2AStructuredOutputError(messageOf(cause), { cause });
  }
}

/** The request's payload, in the newest encodings that the card lists. */
export function structuredRequest({ schema }: Expectation, offer?: AgentExtension): JsonObject {
  const { version = 1, mode = 'request-schema', maxSchemaBytes, ...params } = offer?.params ?? {};
  if (!offer || version !== 1 || (mode !== 'request-schema' && mode !== 'fixed')) {
    throw new A2AStructuredOutputError(
      'the Agent Card does not declare the structured output extension, version 1; nothing was sent',
    );
  }
  const schemaJson = JSON.stringify(schema);
  if (typeof maxSchemaBytes === 'number' && Buffer.byteLength(schemaJson) > maxSchemaBytes) {
    throw new A2AStructuredOutputError(
      `the schema is larger than the ${maxSchemaBytes} bytes that the agent takes; nothing was sent`,
    );
  }
  const takesText = (encodings: unknown): boolean => [encodings].flat().includes('json-utf8');
  return {
    version: 1,
    schema,
    ...(takesText(params.schemaEncodings) && { schemaJson }),
    ...(takesText(params.resultEncodings) && { resultEncoding: 'json-utf8' }),
  };
}

export const isStructured = ({ name }: Artifact): boolean => name === STRUCTURED_RESULT_NAME;

/** Throws unless the artifacts hold exactly one structured result. */
export function structuredData(artifacts: Artifact[]): unknown {
  const parts = artifacts.filter(isStructured).flatMap((artifact) => artifact.parts);
  const [{ raw, data } = {}] = parts;
  if (parts.length === 1 && data !== undefined) return data;
  if (parts.length === 1 && raw !== undefined) {
    const decoder = new TextDecoder('utf-8', { fatal: true });
    return parseExactJson(decoder.decode(Buffer.from(raw, 'base64')));
  }
  throw new Error(`the task has no artifact ${STRUCTURED_RESULT_NAME} with exactly one JSON part`);
}

export async function checkedData(
  expectation: Expectation,
  artifacts: Artifact[],
  about: ErrorDetails,
): Promise<unknown> {
  try {
    const data = structuredData(artifacts);
    const problem = expectation.problemWith(data);
    if (problem !== undefined) throw new Error(problem);
    const checked = (await expectation.standard?.validate(data)) ?? { value: data };
    if (!checked.issues) return checked.value;
    const [issue] = checked.issues;
    const keys = (issue?.path ?? []).map((segment) =>
      String(typeof segment === 'object' ? segment.key : segment),
    );
    throw new Error(`${['result', ...keys].join('.')}: ${issue?.message}`);
  } catch (error) {
    const message = `the agent's result does not fit the schema: ${messageOf(error)}`;
    throw new A2AStructuredOutputError(message, about);
  }
}
