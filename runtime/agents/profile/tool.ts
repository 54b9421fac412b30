import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { JsonObject } from '../../../machines/protocol/a2a.js';
import type { Turn } from '../../agent.js';

export interface ToolContext {
  toolCallId: string;
  /** Aborted when the task is canceled. */
  abortSignal: AbortSignal;
  turn: Turn;
  /** For `execute`: the same each time that an idempotent call is run. Give it to the outside API. */
  key?: string;
}

/** Whose consent a call needs: nobody's, the caller's, or that of a role. */
export type Consent = boolean | { role: string };

/** Something that a profile's model can call. */
export interface Tool<Input = JsonObject> {
  description?: string;
  /** A Standard Schema, such as Zod's, or a JSON Schema. Arguments that do not fit never run. */
  inputSchema: StandardSchemaV1<unknown, Input> | JsonObject;
  /** Has the provider hold the model to the schema, if it can. Providers refuse many schemas then. */
  strict?: boolean;
  /** A second run with one `key` does no harm, so a call that was cut off runs again unasked. */
  idempotent?: boolean;
  /** The model is offered it, and can call it, only for a caller with this role. */
  requireRole?: string;
  /** Returns text, JSON or bytes. What it throws is told to the model. */
  execute(input: Input, context: ToolContext): unknown;
  /** The same as naming it in `approve`, for every call or for some. */
  needsApproval?: Consent | ((input: Input, context: ToolContext) => Consent | Promise<Consent>);
}

/** A `Tool`, or a tool of the AI SDK. */
export interface AnyTool {
  description?: string;
  inputSchema: unknown;
  idempotent?: boolean;
  requireRole?: string;
  execute?(input: never, context: never): unknown;
}

/**
 * Gives `execute` the type of its schema; a plain object of the same shape is a tool too.
 *
 * @example
 * export const weather = defineTool({
 *   description: 'The weather in a city',
 *   inputSchema: z.object({ city: z.string() }),
 *   execute: ({ city }) => forecasts.get(city),
 * });
 */
export function defineTool<Input = JsonObject>(tool: Tool<Input>): Tool<Input> {
  return tool;
}
