/** A call of the model as an operator sees it. */
import type { ModelMessage, ToolSet } from 'ai';
import type { Json } from '../../../machines/protocol/a2a.js';
import type { Turn, Usage } from '../../agent.js';
import { backstageOf } from '../../steps/backstage.js';
import type { ToolCall } from './transcript.js';

interface ModelTrace {
  replied(reply: { text: string; toolCalls: ToolCall[] }, usage: Usage): void;
  failed(failure: Error): void;
}

/** A tool's result is in the trace of its own call, and a file is in the caller's message. */
function briefly({ role, content }: ModelMessage): Json {
  if (typeof content === 'string') return { role, content };
  const parts = content.map((part) => {
    if (part.type === 'text') return part.text;
    return part.type === 'tool-result' ? `(the result of ${part.toolName})` : `(${part.type})`;
  });
  return { role, content: parts.join('\n') };
}

/** It holds only what is new since the model last spoke, so that it costs what the call adds. */
export function traceModelCall(
  turn: Turn,
  model: string,
  { name, messages, tools = {} }: { name: string; messages: ModelMessage[]; tools?: ToolSet },
): ModelTrace {
  const { scope, trace } = backstageOf(turn);
  const call = { name: scope + name, isModel: true };
  const earlierMessages = messages.findLastIndex(({ role }) => role === 'assistant') + 1;
  const latest = messages.slice(earlierMessages).map(briefly);
  trace({
    ...call,
    input: { model, messages: latest, earlierMessages, tools: Object.keys(tools) },
  });
  return {
    replied({ text, toolCalls }, usage) {
      const { model: _, ...tokens } = usage;
      const calls = toolCalls.map(({ toolName, input }) => ({ [toolName]: input as Json }));
      const output = calls.length > 0 ? { ...(text && { text }), calls } : text;
      trace({ ...call, output, tokens });
    },
    failed: ({ message }) => trace({ ...call, output: message, failed: true }),
  };
}
