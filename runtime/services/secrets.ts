import { configure } from 'safe-stable-stringify';
import { withoutCallbackTokens } from '../../machines/callback-token.js';
import { messageOf, propertyOf } from '../../machines/protocol/errors.js';
import { causesOf } from './thrown.js';

const SECRET_NAME = /(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_|$)/i;
/** A name that says where the secret is, or what it is called, and does not hold it. */
const POINTER_NAME = /_(FILE|PATH|DIR|ENV|HEADER|URL)$/i;
/** What follows the user's name in `postgres://app:password@host`. */
const URL_PASSWORD = /(:\/\/[^\s/?#@:"\\]*:)[^\s/?#"\\]{1,512}@/g;
const SHORTEST_GUESSED_SECRET = 8;
const MAX_DETAIL_CHARS = 4000;

const asJson = configure({ deterministic: false, maximumDepth: 4, maximumBreadth: 50 });

/** What a thrown value says of itself when it has no stack, as `{ code: 42 }` has none. */
function detailOf(thrown: unknown): string {
  try {
    return typeof thrown === 'string' ? thrown : (asJson(thrown) ?? messageOf(thrown));
  } catch {
    return messageOf(thrown);
  }
}

/** As it is, and as JSON, a URL's path and its query spell it. */
function spellingsOf(secret: string): string[] {
  const inJson = JSON.stringify(secret).slice(1, -1);
  const inQuery = new URLSearchParams([['', secret]]).toString().slice(1);
  // By way of bytes, since a lone surrogate would throw.
  const inPath = encodeURIComponent(Buffer.from(secret).toString());
  return [...new Set([secret, inJson, inQuery, inPath])];
}

/** Keeps secrets out of the text of errors, on its way to a caller, a log or the store. */
export class Secrets {
  readonly #known = new Set<string>();

  add(secret: string): void {
    if (secret !== '') for (const spelling of spellingsOf(secret)) this.#known.add(spelling);
  }

  /** Removes the known secrets, the values of variables such as `MODEL_KEY`, and URLs' passwords. */
  redact(text: string, ...more: string[]): string {
    const guessed = Object.entries(process.env).flatMap(([name, value = '']) =>
      SECRET_NAME.test(name) && !POINTER_NAME.test(name) && value.length >= SHORTEST_GUESSED_SECRET
        ? value
        : [],
    );
    // Longest first, or one that holds another would be left half visible.
    return [...this.#known, ...[...guessed, ...more].flatMap(spellingsOf)]
      .toSorted((a, b) => b.length - a.length)
      .reduce(
        (clean, secret) => clean.replaceAll(secret, '[redacted]'),
        withoutCallbackTokens(text),
      )
      .replace(URL_PASSWORD, '$1[redacted]@');
  }

  /** What was thrown and what caused it, for the log. */
  stackOf(thrown: unknown, ...more: string[]): string {
    const stacks = causesOf(thrown).map((error) => {
      const stack = propertyOf(error, 'stack');
      if (typeof stack === 'string') return stack;
      // Redacted before it is cut, or half of a secret could be left.
      return this.redact(detailOf(error), ...more).slice(0, MAX_DETAIL_CHARS);
    });
    return this.redact(stacks.join('\nCaused by: '), ...more);
  }
}
