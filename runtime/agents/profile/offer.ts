import { asSchema, type FlexibleSchema, jsonSchema, type Tool as SdkTool } from 'ai';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { A2AConfigError } from '../../../machines/protocol/errors.js';
import { copyJson, isObject } from '../../json.js';
import { checkRole, optionalRole, type RequiredRole } from '../../operations/roles.js';
import type { Report, SubagentTool } from '../subagents/delegation.js';
import type { Transcript, Standing, ToolOutput } from './transcript.js';
import { storedOutput } from './large-results.js';
import type { AnyTool, Consent, ToolContext } from './tool.js';

export interface OfferContext extends ToolContext {
  transcript: Transcript;
}

/** A tool as the model is offered it, wherever it comes from. */
export interface Offer<Input = unknown> {
  description?: string;
  inputSchema: FlexibleSchema<Input>;
  idempotent?: boolean;
  requireRole?: RequiredRole;
  /** Of a subagent's tool, whose call is not one step but makes steps of its own. */
  kind?: SubagentTool['kind'];
  strict?: boolean;
  needsApproval?(input: Input, context: OfferContext): Promise<Consent>;
  run(input: Input, context: OfferContext): Promise<Standing>;
}

export type Offers = [name: string, offer: Offer][];

/** Pairs an offer with its name, and gives `run` the type of its schema. */
export function offer<Input>(name: string, offered: Offer<Input>): Offers[number] {
  return [name, offered as Offer];
}

export function outputOf(value: unknown): ToolOutput {
  if (typeof value === 'string') return { type: 'text', value };
  return { type: 'json', value: copyJson(value ?? null, 'the tool ran, but its result') };
}

export function standingOf(report: Report): Standing {
  return 'told' in report ? outputOf(report.told) : { type: 'wait', on: 'subagent', ...report };
}

export function subagentOffer(tool: SubagentTool): Offers[number] {
  return offer(tool.name, {
    description: tool.description,
    inputSchema: tool.inputSchema,
    kind: tool.kind,
    requireRole: tool.requireRole,
    run: async (input, { turn, transcript }) =>
      standingOf(await tool.run(input, turn, transcript.questions)),
  });
}

function schemaOf(given: unknown): FlexibleSchema {
  if (!isObject(given) || '~standard' in given || 'jsonSchema' in given) {
    return asSchema(given as FlexibleSchema);
  }
  const lenient = { strict: false, meta: false, validateSchema: false, validateFormats: false };
  const ajv = new Ajv2020(lenient);
  const fits = ajv.compile(given);
  return jsonSchema(given, {
    validate: (value) =>
      fits(value)
        ? { success: true, value }
        : { success: false, error: new Error(ajv.errorsText(fits.errors, { dataVar: 'input' })) },
  });
}

/** A tool of the AI SDK may yield results as it goes. The last is the one that counts. */
async function lastOf(returned: unknown): Promise<unknown> {
  if (!isObject(returned) || !(Symbol.asyncIterator in returned)) return returned;
  let last: unknown;
  for await (const value of returned as AsyncIterable<unknown>) last = value;
  return last;
}

/** A slip in `{ role }` must not leave the call to the caller's own consent. */
function consentIn(given: unknown): Consent {
  return isObject(given)
    ? { role: checkRole('the role in needsApproval', given.role) }
    : Boolean(given);
}

/** One of the profile's own tools. */
export function offerOf(given: AnyTool): Offer {
  const tool = given as SdkTool<unknown, unknown>;
  if (typeof tool.execute !== 'function' || !tool.inputSchema) {
    throw new A2AConfigError('a tool needs an inputSchema and an execute function');
  }
  if (!['boolean', 'undefined'].includes(typeof given.idempotent)) {
    throw new A2AConfigError('idempotent must be true or false');
  }
  const consent = consentIn(tool.needsApproval);
  // A tool gets a copy of the messages: what it does to them must not reach the history.
  const contextOf = ({ transcript, ...context }: OfferContext) => ({
    ...context,
    messages: structuredClone(transcript.messages),
  });
  return {
    description: tool.description,
    inputSchema: schemaOf(tool.inputSchema),
    strict: tool.strict,
    idempotent: given.idempotent,
    requireRole: optionalRole('requireRole', given.requireRole),
    needsApproval: async (input, context) =>
      typeof tool.needsApproval === 'function'
        ? consentIn(await tool.needsApproval(input, contextOf(context)))
        : consent,
    async run(input, context) {
      const { toolCallId, turn } = context;
      const output = await lastOf(await tool.execute?.(input, contextOf(context)));
      if (tool.toModelOutput) return tool.toModelOutput({ toolCallId, input, output });
      return output instanceof Uint8Array ? storedOutput(turn, output) : outputOf(output);
    },
  };
}
