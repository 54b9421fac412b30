import { type FinishReason, type ModelMessage, Output, streamText, type ToolSet } from 'ai';
import type { JsonObject } from '../../../machines/protocol/a2a.js';
import { messageOf, propertyOf } from '../../../machines/protocol/errors.js';
import type { Turn } from '../../agent.js';
import type { ToolCall } from './transcript.js';
import type { Model } from './model.js';
import type { ModelProfile } from './profile.js';
import { addUsage } from './usage.js';

export interface ModelRequest {
  profile: ModelProfile;
  model: Model;
  tools: ToolSet;
  messages: ModelMessage[];
  schema?: JsonObject;
  onText(text: string): Promise<void>;
}

export interface ModelReply {
  messages: ModelMessage[];
  text: string;
  toolCalls: ToolCall[];
  /** It stopped at the limit on output tokens. */
  cutOff: boolean;
}

function causeOf(thrown: unknown): string {
  const error = propertyOf(thrown, 'lastError') ?? thrown;
  const status = propertyOf(error, 'statusCode');
  const refused = typeof status === 'number' && status >= 400;
  return (refused ? `HTTP ${status}: ` : '') + messageOf(error);
}

function checkFinish(reason: FinishReason, rawReason: string | undefined): void {
  if (reason === 'content-filter') throw new Error("the provider's content filter stopped it");
  if (reason === 'error' || (reason === 'other' && rawReason === undefined)) {
    throw new Error(`its answer broke off${rawReason ? ` (${rawReason})` : ''}`);
  }
}

async function stream(turn: Turn, request: ModelRequest): Promise<ModelReply> {
  const { profile, model, tools, messages, schema } = request;
  const result = streamText({
    model: model.model,
    providerOptions: model.providerOptions,
    system: profile.instructions,
    temperature: profile.temperature,
    maxOutputTokens: profile.maxOutputTokens,
    maxRetries: profile.maxRetries,
    messages,
    tools,
    // `Output.object` would parse the whole text again for each piece of it.
    output: schema && {
      ...Output.text(),
      responseFormat: Promise.resolve({ type: 'json', schema }),
    },
    abortSignal: turn.signal,
    // A caller's URL goes to the provider. This server fetches nothing for a caller.
    experimental_download: async (urls) => urls.map(() => null),
    onError() {},
  });
  const toolCalls: ToolCall[] = [];
  for await (const part of result.fullStream) {
    if (part.type === 'error') throw part.error;
    if (part.type === 'text-delta') await request.onText(part.text);
    if (part.type === 'tool-call' && !part.providerExecuted) {
      const { toolCallId, toolName, input, invalid, error } = part;
      const standing = invalid
        ? { type: 'error-text' as const, value: messageOf(error) }
        : undefined;
      toolCalls.push({ toolCallId, toolName, input, standing });
    }
  }
  turn.signal.throwIfAborted();
  const [{ text, response, usage, finishReason, rawFinishReason } = unanswered()] =
    await result.steps;
  await addUsage(turn, usage);
  checkFinish(finishReason, rawFinishReason);
  const said = response.messages.filter(({ role }) => role === 'assistant');
  return { messages: said, text, toolCalls, cutOff: finishReason === 'length' };
}

function unanswered(): never {
  throw new Error('it gave no answer');
}

/** Calls the model once. */
export async function promptModel(turn: Turn, request: ModelRequest): Promise<ModelReply> {
  try {
    return await stream(turn, request);
  } catch (error) {
    throw new Error(`the model ${request.model.name} failed: ${causeOf(error)}`, { cause: error });
  }
}
