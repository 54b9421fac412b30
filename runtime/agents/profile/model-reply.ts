import { type LanguageModelUsage, type ModelMessage, Output, streamText, type ToolSet } from 'ai';
import type { JsonObject } from '../../../machines/protocol/a2a.js';
import { messageOf, propertyOf } from '../../../machines/protocol/errors.js';
import type { Turn, Usage } from '../../agent.js';
import { tokensOf } from '../../turn/usage.js';
import { tokensIn } from './history/exchanges.js';
import type { ToolCall } from './transcript.js';
import type { Model } from './model.js';
import { traceModelCall } from './model-trace.js';
import type { ModelProfile } from './profile.js';
import { ModelFailure } from './providers/failure.js';
import { type Finish, finishOf } from './providers/finish.js';
import { withoutBlanks, withThoughtSignatures } from './providers/messages.js';

/** A model, and the profile that says how to call it. */
export interface Speaker {
  profile: ModelProfile;
  model: Model;
}

export interface ModelRequest {
  /** What an operator sees the call as. No other in the task has it. */
  name: string;
  instructions?: string;
  messages: ModelMessage[];
  tools?: ToolSet;
  schema?: JsonObject;
  /** Not called until there is more than white space. */
  onText?(text: string): Promise<void>;
}

/** Blank output is in neither its messages nor its text. */
export interface ModelReply {
  messages: ModelMessage[];
  text: string;
  toolCalls: ToolCall[];
  finish: Finish;
}

/** The Responses API takes a tool as strict unless told, and makes its optional arguments required. */
function toolsFor({ model }: Model, tools: ToolSet = {}): ToolSet {
  if (!String(propertyOf(model, 'provider')).endsWith('.responses')) return tools;
  return Object.fromEntries(
    Object.entries(tools).map(([name, tool]) => [name, { ...tool, strict: tool.strict ?? false }]),
  );
}

function usageOf({ name }: Model, used: LanguageModelUsage): Usage {
  return {
    model: name,
    inputTokens: tokensOf(used.inputTokens),
    outputTokens: tokensOf(used.outputTokens),
    cachedInputTokens: tokensOf(used.inputTokenDetails.cacheReadTokens),
    cacheWriteTokens: tokensOf(used.inputTokenDetails.cacheWriteTokens),
    reasoningTokens: tokensOf(used.outputTokenDetails.reasoningTokens),
  };
}

async function stream(
  turn: Turn,
  { profile, model }: Speaker,
  request: ModelRequest,
  onOutput: (piece: string) => void,
): Promise<[ModelReply, Usage]> {
  const { instructions, tools, messages, schema } = request;
  const result = streamText({
    model: model.model,
    providerOptions: model.providerOptions,
    system: instructions,
    temperature: profile.temperature,
    maxOutputTokens: profile.maxOutputTokens,
    maxRetries: profile.maxRetries,
    messages: withThoughtSignatures(messages),
    tools: toolsFor(model, tools),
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
  let [text, held] = ['', ''];
  for await (const part of result.fullStream) {
    if (part.type === 'error') throw part.error;
    if (part.type === 'text-delta' || part.type === 'reasoning-delta') onOutput(part.text);
    if (part.type === 'tool-input-delta') onOutput(part.delta);
    if (part.type === 'text-delta') {
      held += part.text;
      if (text === '' && part.text.trim() === '') continue;
      await request.onText?.(held);
      [text, held] = [text + held, ''];
    }
    if (part.type === 'tool-call' && !part.providerExecuted) {
      const { toolCallId, toolName, input, invalid, error } = part;
      const standing = invalid
        ? { type: 'error-text' as const, value: messageOf(error) }
        : undefined;
      toolCalls.push({ toolCallId, toolName, input, standing });
    }
  }
  turn.signal.throwIfAborted();
  const [{ response, usage, finishReason, rawFinishReason } = unanswered()] = await result.steps;
  const finish = finishOf(finishReason, rawFinishReason, toolCalls.length);
  const said = response.messages.filter(({ role }) => role === 'assistant');
  return [{ messages: withoutBlanks(said), text, toolCalls, finish }, usageOf(model, usage)];
}

function unanswered(): never {
  throw new Error('it gave no answer');
}

/** Providers give their figures last, and a cancel just before them must not make an answer free. */
function estimateOf(
  { name }: Model,
  { instructions, messages }: ModelRequest,
  output: string,
): Usage {
  return {
    model: name,
    inputTokens: tokensIn([instructions, messages]),
    outputTokens: tokensIn(output),
  };
}

/** Sends one request if the budget allows it, counts its tokens, and notes it for operators. */
export async function promptModel(
  turn: Turn,
  speaker: Speaker,
  request: ModelRequest,
): Promise<ModelReply> {
  await turn.checkBudget();
  const trace = traceModelCall(turn, speaker.model.name, request);
  let output = '';
  try {
    const [reply, usage] = await stream(turn, speaker, request, (piece) => (output += piece));
    turn.addUsage(usage);
    trace.replied(reply, usage);
    return reply;
  } catch (error) {
    if (turn.signal.aborted && output) turn.addUsage(estimateOf(speaker.model, request, output));
    const failure = new ModelFailure(speaker.model.name, error);
    trace.failed(failure);
    throw failure;
  }
}
