import { APICallError, type LanguageModelMiddleware } from 'ai';
import { propertyOf } from '../../../machines/protocol/errors.js';

/** What a gateway answers once it has stopped waiting for the model. 524 is Cloudflare's. */
const TIMED_OUT = [408, 504, 524];
const SILENCES = ['UND_ERR_HEADERS_TIMEOUT', 'UND_ERR_BODY_TIMEOUT'];

function wasSilent(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  const code = String(propertyOf(error, 'code'));
  if (code === 'ETIMEDOUT') return propertyOf(error, 'syscall') === 'read';
  return SILENCES.includes(code) || wasSilent(error.cause);
}

/**
 * The AI SDK sends a request again after any timeout, though the model may be at work on the first,
 * which is paid for too. This makes a timeout final, and says what to do about it.
 */
export function finalTimeouts(advice: string): LanguageModelMiddleware {
  function final(error: unknown): unknown {
    if (wasSilent(error)) {
      const problem = 'it timed out in silence, and the request was not sent again';
      return new Error(`${problem}; ${advice}`, { cause: error });
    }
    if (!APICallError.isInstance(error) || !TIMED_OUT.includes(error.statusCode ?? 0)) return error;
    return Object.assign(error, { isRetryable: false });
  }
  async function* withFinalError<Part>(parts: AsyncIterable<Part>): AsyncGenerator<Part> {
    try {
      yield* parts;
    } catch (error) {
      throw final(error);
    }
  }
  return {
    specificationVersion: 'v3',
    async wrapStream({ doStream }) {
      try {
        const result = await doStream();
        return { ...result, stream: ReadableStream.from(withFinalError(result.stream)) };
      } catch (error) {
        throw final(error);
      }
    },
  };
}
