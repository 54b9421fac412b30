/** Why a model stopped. The AI SDK knows few of the providers' words for that, and blurs some. */
import type { FinishReason } from 'ai';
import { quote } from '../../../../machines/protocol/errors.js';

export type Finish =
  | { type: 'done' }
  /** The provider wants to be sent the reply so far, and will go on from there. */
  | { type: 'paused' }
  /** What the model said may be a fragment. */
  | { type: 'doubtful'; remark: string };

/** What gateways and local servers say in place of `stop` and `tool_calls`. */
const DONE = /^(stop|stop_sequence|end|end_turn|eos|eos_token|complete|tool_use|tool_call)$/i;
const AT_THE_LIMIT = /^(max_tokens|max_output_tokens|model_length)$/i;
const BROKEN = /error|abort|cancel|fail|timeout|insufficient|malformed/i;

/** Throws if nothing of the reply can be used. */
export function finishOf(reason: FinishReason, raw: string | undefined, calls: number): Finish {
  if (reason === 'content-filter') throw new Error("the provider's content filter stopped it");
  if (reason === 'error' || (raw === undefined ? reason === 'other' : BROKEN.test(raw))) {
    throw new Error(`its answer broke off${raw ? ` (${raw})` : ''}`);
  }
  if (raw === 'pause_turn') return { type: 'paused' };
  if (raw === 'model_context_window_exceeded') {
    const advice = 'set or lower max_history_tokens, or carry on in a new context';
    return {
      type: 'doubtful',
      remark: `The answer was cut off at the end of the model's context; ${advice}.`,
    };
  }
  if (reason === 'length' || AT_THE_LIMIT.test(raw ?? '')) {
    return { type: 'doubtful', remark: 'The answer was cut off at the limit on output tokens.' };
  }
  const isDone = reason === 'tool-calls' ? calls > 0 : reason === 'stop' || DONE.test(raw ?? '');
  if (isDone) return { type: 'done' };
  const remark = `The answer may be incomplete: the model stopped with ${quote(raw ?? reason)}.`;
  return { type: 'doubtful', remark };
}
