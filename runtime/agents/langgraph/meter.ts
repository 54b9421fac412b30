import { BaseCallbackHandler } from '@langchain/core/callbacks/base';
import { AIMessage } from '@langchain/core/messages';
import type { LLMResult } from '@langchain/core/outputs';
import type { Serialized } from '@langchain/core/load/serializable';
import { propertyOf } from '../../../machines/protocol/errors.js';
import type { Turn } from '../../agent.js';
import { tokensOf } from '../../turn/usage.js';

type Start = Parameters<NonNullable<BaseCallbackHandler['handleLLMStart']>>;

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
  /** The names of the models, by the ids of their calls under way. */
  readonly #models = new Map<string, string>();

  constructor(turn: Turn) {
    super();
    this.#turn = turn;
  }

  override handleLLMStart(...[model, , callId, , , , metadata]: Start): Promise<void> {
    this.#models.set(callId, nameOf(model, metadata));
    return this.#turn.checkBudget();
  }

  override handleLLMEnd({ generations }: LLMResult, callId: string): void {
    const model = this.#models.get(callId) ?? 'unknown';
    this.#models.delete(callId);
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
}
