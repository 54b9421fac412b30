/** Marks the secret part of a callback's URL, so that it is known wherever it turns up. */
export const CALLBACK_TOKEN_PREFIX = 'tcb_';
const CALLBACK_TOKEN = new RegExp(`${CALLBACK_TOKEN_PREFIX}[\\w-]{43}`, 'g');

export function withoutCallbackTokens(text: string): string {
  return text.replace(CALLBACK_TOKEN, '[redacted]');
}
