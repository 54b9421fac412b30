/** One call of the model in a task's conversation, with what it takes to get round a refusal. */
import type { ModelMessage, ToolSet } from 'ai';
import type { JsonObject } from '../../../machines/protocol/a2a.js';
import type { Turn } from '../../agent.js';
import { type Exchange, exchangesOf, tokensIn } from './history/exchanges.js';
import { messagesFor, narrowed } from './history/window.js';
import { type ModelReply, promptModel, type Speaker } from './model-reply.js';
import { ModelFailure } from './providers/failure.js';
import type { HistoryWindow } from './transcript.js';

export interface ModelCall {
  name: string;
  window: HistoryWindow;
  /** The task's own. */
  messages: ModelMessage[];
  tools: ToolSet;
  /** With one, nothing is streamed. */
  schema?: JsonObject;
  /** Streamed before the reply's text, if it has any. */
  gap: string;
}

export interface ModelCallResult extends ModelReply {
  /** The one that the provider took, for the task's next call. */
  window: HistoryWindow;
}

/** Aims at half of what would fit, so that the conversation has room to grow. */
function withLess(
  { window, messages }: ModelCall,
  exchanges: Exchange[],
  share = 1,
): HistoryWindow {
  const [ofHistory, ofTask] = [
    tokensIn(exchanges.flatMap((one) => one.messages)),
    tokensIn(messages),
  ];
  return narrowed(window, exchanges, (share * (ofHistory + ofTask) - ofTask) / 2);
}

function withAdvice(failure: ModelFailure, sentHistory: boolean): Error {
  const advice = sentHistory
    ? 'The conversation is too long for the model: set or lower max_history_tokens, or carry on in a new context.'
    : 'This task alone is too long for the model: send less, have its tools return less, or use a model with a larger context.';
  return new Error(`${failure.message.replace(/\.$/, '')}. ${advice}`, { cause: failure });
}

/** Its result is JSON. It changes neither its arguments nor the session, so it is safe to repeat. */
export async function callModel(
  turn: Turn,
  speaker: Speaker,
  call: ModelCall,
): Promise<ModelCallResult> {
  const { messages, tools, schema, gap } = call;
  let { window } = call;
  const exchanges = await exchangesOf(turn, window.start, window.end);
  let hasWritten = false;
  const onText = async (text: string): Promise<void> => {
    if (schema) return;
    const piece = hasWritten ? text : gap + text;
    hasWritten = true;
    await turn.write(piece);
  };

  const met = new Set<ModelFailure['kind']>();
  for (;;) {
    const { instructions } = speaker.profile;
    const request = {
      name: met.size > 0 ? `${call.name}, try ${met.size + 1}` : call.name,
      instructions,
      messages: messagesFor(window, exchanges, messages),
      tools,
      schema,
      onText,
    };
    try {
      return { ...(await promptModel(turn, speaker, request)), window };
    } catch (error) {
      if (!(error instanceof ModelFailure) || !error.kind || hasWritten) throw error;
      const sentHistory = window.start < window.end;
      if (error.kind === 'too long') {
        if (met.has(error.kind) || !sentHistory) throw withAdvice(error, sentHistory);
        window = withLess(call, exchanges, error.share);
      } else if (met.has(error.kind)) throw error;
      met.add(error.kind);
      // Either way, what the thinking so far was bound to is gone.
      window = { ...window, thinkingStart: window.end + messages.length };
    }
  }
}
