import { asSchema, jsonSchema, type ToolSet } from 'ai';
import { closest } from 'fastest-levenshtein';
import { A2AConfigError, messageOf, quote } from '../../../machines/protocol/errors.js';
import type { TurnCaller } from '../../agent.js';
import { holds } from '../../operations/roles.js';
import type { Offer, OfferContext, Offers } from './offer.js';
import type { Consent } from './tool.js';
import type { ToolCall } from './transcript.js';

/** What every provider accepts. */
const TOOL_NAME = /^[\w-]{1,64}$/;

/** All that a profile's model can call, and which of it needs approval. */
export class Toolbox {
  /** For the model: no validation, so that a call stays as the model wrote it. */
  readonly #declarations: ToolSet = {};
  readonly #offers = new Map<string, Offer>();
  /** The tools in `approve`, each with its role if it has one. */
  readonly #approve = new Map<string, string | undefined>();

  constructor(offers: Offers, approve: { tool: string; role?: string }[]) {
    for (const { tool, role } of approve) this.#guard(tool, role);
    for (const [name, offer] of offers) this.#add(name, offer);
    // A slip here would let the tool that was meant run unasked.
    const unknown = [...this.#approve.keys()].find((name) => !this.#offers.has(name));
    if (unknown === undefined) return;
    const names = [...this.#offers.keys()];
    const hint = names.length > 0 ? `; did you mean ${closest(unknown, names)}?` : '';
    throw new A2AConfigError(`approve names ${quote(unknown)}, which is not a tool${hint}`);
  }

  declarationsFor(caller: TurnCaller): ToolSet {
    const all = Object.entries(this.#declarations);
    return Object.fromEntries(
      all.filter(([name]) => holds(caller, this.#offers.get(name)?.requireRole)),
    );
  }

  offerFor({ toolName }: ToolCall): Offer | undefined {
    return this.#offers.get(toolName);
  }

  /** Throws what the model is to be told if the call cannot run. */
  async prepare(call: ToolCall, caller: TurnCaller): Promise<{ offer: Offer; input: unknown }> {
    const offer = this.offerFor(call);
    // The model is not told that there is one which others may use.
    if (!offer || !holds(caller, offer.requireRole)) {
      throw new Error(`there is no tool called ${quote(call.toolName)}`);
    }
    const value = structuredClone(call.input);
    const parsed = (await asSchema(offer.inputSchema).validate?.(value)) ?? {
      success: true,
      value,
    };
    if (!parsed.success) throw new Error(`the arguments do not fit: ${messageOf(parsed.error)}`);
    return { offer, input: parsed.value };
  }

  /** A role, from either place, goes before the caller's own consent. */
  async consentFor(call: ToolCall, context: OfferContext): Promise<Consent> {
    const { offer, input } = await this.prepare(call, context.turn.caller);
    const role = this.#approve.get(call.toolName);
    if (role !== undefined) return { role };
    return (await offer.needsApproval?.(input, context)) || this.#approve.has(call.toolName);
  }

  #guard(tool: string, role: string | undefined): void {
    const earlier = this.#approve.get(tool) ?? role;
    if (role !== undefined && earlier !== role) {
      throw new A2AConfigError(`approve gives ${quote(tool)} two roles; a call can wait for one`);
    }
    this.#approve.set(tool, earlier);
  }

  #add(name: string, offer: Offer): void {
    if (!TOOL_NAME.test(name)) {
      const rule = 'up to 64 letters, digits, _ and -';
      throw new A2AConfigError(`${quote(name)} cannot name a tool or subagent; use ${rule}`);
    }
    if (this.#offers.has(name)) {
      throw new A2AConfigError(
        `two of its tools or subagents are called ${name}; rename one, ` +
          "or list the tools to take from an MCP server in that server's tools",
      );
    }
    this.#offers.set(name, offer);
    const inputSchema = jsonSchema(asSchema(offer.inputSchema).jsonSchema);
    this.#declarations[name] = {
      description: offer.description,
      inputSchema,
      strict: offer.strict,
    };
  }
}
