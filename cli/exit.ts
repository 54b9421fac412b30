import { messageOf, propertyOf, TroupeError } from '../machines/protocol/errors.js';
import { systemClock, within } from '../runtime/services/clock.js';
import { flushSpans } from '../runtime/services/tracing.js';
import { terminalText } from '../transport/server/terminal-text.js';

/** The command line itself is wrong. */
export class UsageError extends TroupeError {}

/**
 * Ends the process once its spans and its output have left, whatever timers or sockets an agent keeps
 * open. `outputMs` is how long a reader may take, which for an answer in a pager is for ever.
 */
export async function exit(code: number, outputMs = Infinity): Promise<never> {
  const written = [process.stdout, process.stderr].map(
    (stream) => new Promise((done) => stream.write('', done)),
  );
  await Promise.all([flushSpans(), within(systemClock, outputMs, Promise.all(written))]);
  process.exit(code);
}

/** One message for an error that was foreseen; the stack for any other. */
export function exitWith(error: unknown, outputMs?: number): Promise<never> {
  const stack = error instanceof TroupeError ? undefined : propertyOf(error, 'stack');
  process.stderr.write(`troupe: ${terminalText(messageOf(stack ?? error))}\n`);
  return exit(error instanceof UsageError ? 2 : 1, outputMs);
}

/** Under npm, one Ctrl-C arrives twice: from the terminal, and passed on by npm. */
export const ECHO_MS = 100;

/** Aborts at SIGINT or SIGTERM, so that a command can take its unfinished work away. */
export function interruption(): AbortSignal {
  const stop = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.once(signal, () => stop.abort(new Error(`interrupted by ${signal}`)));
  }
  return stop.signal;
}
