import { Console } from 'node:console';
import { type LoggerOptions, pino, stdTimeFunctions } from 'pino';
import { propertyOf } from '../../machines/protocol/errors.js';
import type { Logger } from '../../runtime/services/services.js';
import type { Settings } from './settings.js';
import { terminalText } from './terminal-text.js';

/** What may wait for a reader of stderr. Later lines are dropped, and counted. */
const MAX_UNREAD_BYTES = 1024 * 1024;

/** A pipe turns blocking whenever a child process inherits it, and a full one would stop the server. */
function keepFromBlocking(stream: NodeJS.WriteStream): void {
  const pipe = propertyOf(stream, '_handle') as { setBlocking?(blocks: boolean): void } | undefined;
  pipe?.setBlocking?.(false);
}

/** Neither a full disk nor a reader that has stopped or gone may take the server with it. */
function jsonLogger(options: LoggerOptions): Logger {
  const { stderr } = process;
  const ignoringErrors = new Console(stderr);
  let dropped = 0;
  const write = (line: string): void => {
    if (stderr.writableLength < MAX_UNREAD_BYTES) {
      keepFromBlocking(stderr);
      ignoringErrors.log(line.trimEnd());
    } else if (dropped++ === 0) {
      stderr.once('drain', () => {
        logger.warn({ dropped }, 'log lines were dropped while nobody read them');
        dropped = 0;
      });
    }
  };
  const logger = pino<never>(options, { write });
  return logger;
}

/** JSON lines on stderr or, on a terminal, the same made readable. */
export async function stderrLogger(level: Settings['logLevel']): Promise<Logger> {
  const options = { level, base: null, timestamp: stdTimeFunctions.isoTime };
  if (!process.stderr.isTTY) return jsonLogger(options);
  const { prettyFactory } = await import('pino-pretty');
  const pretty = prettyFactory({
    colorize: process.stderr.hasColors(),
    singleLine: true,
    ignore: 'stack',
    translateTime: 'SYS:HH:MM:ss',
  });
  const write = (line: string): void => {
    const { stack } = JSON.parse(line) as { stack?: string };
    const trace = stack === undefined ? '' : `${terminalText(stack).replace(/^/gm, '    ')}\n`;
    // JSON has escaped the 7-bit controls; the others are left to us.
    process.stderr.write(pretty(line).replace(/[^\0-\x7e]+/g, terminalText) + trace);
  };
  return pino<never>(options, { write });
}
