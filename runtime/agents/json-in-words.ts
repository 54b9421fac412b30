/** Structured output from an agent whose only way in and out is text. */
import type { JsonObject } from '../../machines/protocol/a2a.js';
import { quote } from '../../machines/protocol/errors.js';
import { parseExactJson } from '../extensions/exact-json.js';

export function requestFor(schema: JsonObject): string {
  const request = 'Your last message must be nothing but JSON that fits this JSON Schema:';
  return `${request}\n${JSON.stringify(schema)}`;
}

/** Models often put a code fence around it. */
export function dataIn(message: string): unknown {
  try {
    return parseExactJson(message.trim().replace(/^```(?:json)?|```$/g, ''));
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    throw new Error(`the model was asked for JSON, and answered ${quote(message)}`);
  }
}
