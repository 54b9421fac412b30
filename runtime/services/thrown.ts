import { messageOf, propertyOf } from '../../machines/protocol/errors.js';
import type { Thrown } from '../../machines/step-log.js';

const MOST = { errors: 5, frames: 20, messageChars: 2000, lineChars: 300 };

/** What was thrown, and then what caused each. Of several causes at once, the first. */
export function causesOf(thrown: unknown): unknown[] {
  const errors = [thrown];
  while (errors.length < MOST.errors) {
    const error = errors.at(-1);
    const cause = propertyOf(error, 'cause') ?? propertyOf(propertyOf(error, 'errors'), '0');
    if (cause === undefined) break;
    errors.push(cause);
  }
  return errors;
}

/** A class that extends `Error` is still named "Error", unless it says otherwise. */
function typeOf(error: unknown): string {
  const name = propertyOf(error, 'name');
  if (typeof name === 'string' && name !== 'Error') return name;
  const made = propertyOf(error, 'constructor');
  return (typeof made === 'function' && made.name) || typeof error;
}

/** The same as data, to be stored for operators. */
export function chainOf(thrown: unknown, redact: (text: string) => string): Thrown[] {
  // Secrets go first, or one that a cut falls in would be left half visible.
  const clean = (text: string, chars = MOST.lineChars): string => redact(text).slice(0, chars);
  return causesOf(thrown).map((error) => {
    const [code, stack] = [propertyOf(error, 'code'), propertyOf(error, 'stack')];
    const frames = typeof stack === 'string' ? redact(stack).match(/(?<=^ {4}at ).*/gm) : null;
    return {
      name: clean(typeOf(error)),
      message: clean(messageOf(error), MOST.messageChars),
      code: typeof code === 'string' || typeof code === 'number' ? clean(String(code)) : undefined,
      stack: (frames ?? []).slice(0, MOST.frames).map((frame) => frame.slice(0, MOST.lineChars)),
    };
  });
}
