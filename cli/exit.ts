import { messageOf, propertyOf, TroupeError } from '../machines/protocol/errors.js';
import { terminalText } from '../transport/server/terminal-text.js';

/** The command line itself is wrong. */
export class UsageError extends TroupeError {}

/** Ends the process once its output has left, whatever timers or sockets an agent keeps open. */
export async function exit(code: number): Promise<never> {
  await Promise.all(
    [process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write('', done))),
  );
  process.exit(code);
}

/** One message for an error that was foreseen; the stack for any other. */
export function exitWith(error: unknown): Promise<never> {
  const stack = error instanceof TroupeError ? undefined : propertyOf(error, 'stack');
  process.stderr.write(`troupe: ${terminalText(messageOf(stack ?? error))}\n`);
  return exit(error instanceof UsageError ? 2 : 1);
}
