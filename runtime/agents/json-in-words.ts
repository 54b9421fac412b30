/** Structured output from an agent whose only way in and out is text. */
import type { JsonObject } from '../../machines/a2a.js';
import { quote } from '../../machines/errors.js';

export function requestFor(schema: JsonObject): string {
  const request = 'Your last message must be nothing but JSON that fits this JSON Schema:';
  return `${request}\n${JSON.stringify(schema)}`;
}

export function dataIn(message: string): unknown {
  try {
    return JSON.parse(message.trim().replace(/^```(?:json)?|```$/g, ''));
  } catch {
    throw new Error(`the agent was asked for JSON, and answered ${quote(message)}`);
  }
}
