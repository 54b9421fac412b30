import { asSchema, jsonSchema, type ToolSet } from 'ai';
import { closest } from 'fastest-levenshtein';
import type { Json } from '../../../machines/protocol/a2a.js';
import { A2AConfigError, messageOf, quote } from '../../../machines/protocol/errors.js';
import type { Turn } from '../../agent.js';
import type { Secrets } from '../../services/secrets.js';
import { approvalRequest, verdictOf } from '../subagents/approval.js';
import { safeMessageOf } from '../subagents/authorization.js';
import { callersAnswerTo, type Delegation } from '../subagents/delegation.js';
import { readable, UnknownOutcome } from '../subagents/subagent.js';
import type { ToolCall, Transcript, Standing, Wait } from './transcript.js';
import { bounded } from './large-results.js';
import { type OfferContext, type Offer, type Offers, outputOf, standingOf } from './offer.js';

/** What every provider accepts. */
const TOOL_NAME = /^[\w-]{1,64}$/;

const DENIED: Standing = {
  type: 'execution-denied',
  reason: 'The caller denied this call, so it did not run.',
};

/** The turn in which a tool is called. */
export interface ToolScope {
  turn: Turn;
  transcript: Transcript;
  /** What this turn's errors must not repeat. */
  credentials: string[];
}

/** Runs the model's calls. The AI SDK never does, so none can get round an approval. */
export class Toolbox {
  /** For the model: no validation, so that a call stays as the model wrote it. */
  readonly declarations: ToolSet = {};
  readonly #offers = new Map<string, Offer>();
  readonly #approve: string[];
  readonly #delegation: Delegation;
  readonly #secrets: Secrets;

  constructor(offers: Offers, approve: string[], delegation: Delegation, secrets: Secrets) {
    this.#approve = approve;
    this.#delegation = delegation;
    this.#secrets = secrets;
    for (const [name, offer] of offers) this.#add(name, offer);
    // A slip here would let the tool that was meant run unasked.
    const unknown = approve.find((name) => !this.#offers.has(name));
    if (unknown === undefined) return;
    const names = [...this.#offers.keys()];
    const hint = names.length > 0 ? `; did you mean ${closest(unknown, names)}?` : '';
    throw new A2AConfigError(`approve names ${quote(unknown)}, which is not a tool${hint}`);
  }

  /** Runs a new call, or says what it has to wait for. */
  start(toolCall: ToolCall, scope: ToolScope): Promise<void> {
    return this.#settle(toolCall, scope, (context) => this.#run(toolCall, context, false));
  }

  /** Gives the caller's message to the call that was waiting for it. */
  resume(toolCall: ToolCall, wait: Wait, scope: ToolScope): Promise<void> {
    const { turn, transcript } = scope;
    const { parts } = turn.message;
    // Should the turn fail from here on, a child that has had its answer is not one to abandon.
    toolCall.standing = undefined;
    return this.#settle(toolCall, scope, async (context) => {
      if (wait.on === 'answer') {
        toolCall.files = parts.filter(({ raw, url }) => (raw ?? url) !== undefined);
        return outputOf(readable(parts));
      }
      if (wait.on === 'subagent') {
        const answer = callersAnswerTo(wait, turn);
        if (answer === undefined) return wait;
        return standingOf(await this.#delegation.answer(wait, answer, turn, transcript.questions));
      }
      const approved = verdictOf(wait.parts, parts);
      if (approved === undefined) return wait;
      return approved ? this.#run(toolCall, context, true) : DENIED;
    });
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
    this.declarations[name] = { description: offer.description, inputSchema, strict: offer.strict };
  }

  async #run(
    { toolName, input }: ToolCall,
    context: OfferContext,
    approved: boolean,
  ): Promise<Standing> {
    const offer = this.#offers.get(toolName);
    if (!offer) throw new Error(`there is no tool called ${quote(toolName)}`);
    const value = structuredClone(input);
    const parsed = (await asSchema(offer.inputSchema).validate?.(value)) ?? {
      success: true,
      value,
    };
    if (!parsed.success) throw new Error(`the arguments do not fit: ${messageOf(parsed.error)}`);

    const free =
      approved ||
      !(this.#approve.includes(toolName) || (await offer.needsApproval?.(parsed.value, context)));
    if (!free)
      return { type: 'wait', on: 'approval', parts: approvalRequest(toolName, input as Json) };
    context.abortSignal.throwIfAborted();
    context.turn.progress(`Calling ${toolName}`);
    return offer.run(parsed.value, context);
  }

  /** A failure is the model's to deal with, unless trying again could do the work twice. */
  async #settle(
    toolCall: ToolCall,
    { turn, transcript, credentials }: ToolScope,
    work: (context: OfferContext) => Promise<Standing>,
  ): Promise<void> {
    const context = { toolCallId: toolCall.toolCallId, abortSignal: turn.signal, turn, transcript };
    const standing = await work(context).catch((error: unknown): Standing => {
      if (turn.signal.aborted || error instanceof UnknownOutcome) throw error;
      return { type: 'error-text', value: safeMessageOf(error, this.#secrets, credentials) };
    });
    toolCall.standing =
      standing.type === 'wait' ? standing : await bounded(turn, toolCall.toolName, standing);
  }
}
