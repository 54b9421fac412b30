/** What a provider said when a request failed, and whether a different request could succeed. */
import { messageOf, propertyOf } from '../../../../machines/protocol/errors.js';

/** No code for this is common to the providers, so it is known by their words. */
const TOO_LONG = new RegExp(
  [
    'context[ _](length|window|size|limit)',
    '(prompt|input|request)( is|_)? ?too[ _](long|large)',
    'maximum (prompt|model) length',
    'input token count.*exceeds',
    'input tokens exceed',
    'reduce the length of the messages',
    'exceeded model token limit',
  ].join('|'),
  'i',
);
const STALE_THINKING = /bound to a different conversation|invalid .?signature.? in .?thinking/i;
const PAYLOAD_TOO_LARGE = 413;
const RATE_LIMITED = 429;

/** The message in an error body, wherever the provider has put it. */
function wordsIn(body: unknown, depth = 0): string | undefined {
  if (typeof body === 'string') return body.trim() || undefined;
  if (depth > 4) return undefined;
  const within = (inner: unknown): string[] | string => wordsIn(inner, depth + 1) ?? [];
  if (Array.isArray(body)) return body.flatMap(within).join('; ') || undefined;
  const places = ['message', 'error', 'errors', 'detail', 'msg', 'title'];
  return places.flatMap((place) => within(propertyOf(body, place)))[0];
}

function parsed(body: string): unknown {
  try {
    return JSON.parse(body);
  } catch {
    // A proxy's page of HTML says no more than its status does.
    return body.trimStart().startsWith('<') ? undefined : body;
  }
}

/** The AI SDK reads only the shape that its own provider documents, and keeps any other as it came. */
function bodyOf(error: unknown): unknown {
  const body = propertyOf(error, 'responseBody');
  if (typeof body === 'string') return propertyOf(error, 'data') ? undefined : parsed(body);
  return error instanceof Error ? propertyOf(error, 'value') : error;
}

export class ModelFailure extends Error {
  readonly kind?: 'too long' | 'stale thinking';
  /** For a request that was too long: how much of it would have fitted, if the provider says. */
  readonly share?: number;

  constructor(model: string, thrown: unknown) {
    const error = propertyOf(thrown, 'lastError') ?? thrown;
    const status = propertyOf(error, 'statusCode');
    const words = wordsIn(bodyOf(error)) ?? messageOf(error);
    const refusal = typeof status === 'number' && status >= 400 ? `HTTP ${status}: ` : '';
    super(`the model ${model} failed: ${refusal}${words}`, { cause: thrown });

    if (STALE_THINKING.test(words)) this.kind = 'stale thinking';
    else if (status === PAYLOAD_TOO_LARGE || (status !== RATE_LIMITED && TOO_LONG.test(words))) {
      this.kind = 'too long';
      // The first two large numbers are the limit and the request's size, in either order.
      const sizes = (words.match(/\b\d{4,}\b/g) ?? []).slice(0, 2).map(Number);
      if (sizes.length === 2) this.share = Math.min(...sizes) / Math.max(...sizes, 1);
    }
  }
}
