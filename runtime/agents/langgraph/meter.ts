import { BaseCallbackHandler } from '@langchain/core/callbacks/base';
import { AIMessage } from '@langchain/core/messages';
import type { LLMResult } from '@langchain/core/outputs';
import type { Serialized } from '@langchain/core/load/serializable';
import { propertyOf } from '../../../machines/protocol/errors.js';
import type { Turn } from '../../agent.js';
import { tokensOf } from '../../turn/usage.js';
import { tokensIn } from '../profile/history/exchanges.js';

type Start = Parameters<NonNullable<BaseCallbackHandler['handleLLMStart']>>;
type NewToken = Parameters<NonNullable<BaseCallbackHandler['handleLLMNewToken']>>;

interface Call {
  model: string;
  prompts: string[];
  /** What it has streamed so far. */
  output: string;
}

function nameOf(model: Serialized, metadata: Record<string, unknown> = {}): string {
  const { ls_provider: provider = model.id.at(-1), ls_model_name: name } = metadata;
  return [provider, name].filter((part) => typeof part === 'string').join(':');
}

/** Hears of every call of a LangChain model under a graph, in its tools and subgraphs too. */
export class Meter extends BaseCallbackHandler {
  readonly name = 'troupe_meter';
  // With these two, a model is not called until its start has been heard and let pass.
  override awaitHandlers = true;
  override raiseError = true;
  readonly #turn: Turn;
  /** Those under way, by their ids. */
  readonly #calls = new Map<string, Call>();

  constructor(turn: Turn) {
    super();
    this.#turn = turn;
  }

  override handleLLMStart(...[model, prompts, callId, , , , metadata]: Start): Promise<void> {
    this.#calls.set(callId, { model: nameOf(model, metadata), prompts, output: '' });
    return this.#turn.checkBudget();
  }

  override handleLLMNewToken(...[token, , callId]: NewToken): void {
    const call = this.#calls.get(callId);
    if (call) call.output += token;
  }

  /** Providers give their figures last, and a cancel just before them must not make an answer free. */
  override handleLLMError(_error: unknown, callId: string): void {
    const call = this.#take(callId);
    if (!call?.output || !this.#turn.signal.aborted) return;
    const { model, prompts, output } = call;
    this.#turn.addUsage({ model, inputTokens: tokensIn(prompts), outputTokens: tokensIn(output) });
  }

  override handleLLMEnd({ generations }: LLMResult, callId: string): void {
    const { model = 'unknown' } = this.#take(callId) ?? {};
    // Each of several choices carries the figures of the whole call.
    const message = propertyOf(generations[0]?.[0], 'message');
    const used = AIMessage.isInstance(message) ? message.usage_metadata : undefined;
    if (!used) return;
    this.#turn.addUsage({
      model,
      inputTokens: tokensOf(used.input_tokens),
      outputTokens: tokensOf(used.output_tokens),
      cachedInputTokens: tokensOf(used.input_token_details?.cache_read),
      cacheWriteTokens: tokensOf(used.input_token_details?.cache_creation),
      reasoningTokens: tokensOf(used.output_token_details?.reasoning),
    });
  }

  #take(callId: string): Call | undefined {
    const call = this.#calls.get(callId);
    this.#calls.delete(callId);
    return call;
  }
}
