import { type LoggerOptions, pino, stdTimeFunctions } from 'pino';
import type { Logger } from '../../runtime/services/services.js';
import type { Settings } from './settings.js';
import { hasRoom, writeLine } from './stderr-lines.js';
import { terminalText } from './terminal-text.js';

/** The first line that fits again follows a count of those that did not. */
function jsonLogger(options: LoggerOptions): Logger {
  let dropped = 0;
  const write = (line: string): void => {
    if (!hasRoom()) {
      dropped++;
      return;
    }
    const missed = { dropped };
    dropped = 0;
    if (missed.dropped > 0) logger.warn(missed, 'log lines were dropped while nobody read them');
    writeLine(line);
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

/** Every line names the agent, which is one of a set. */
export function loggerFor(agent: string, log: Logger): Logger {
  return {
    info: (fields, message) => log.info({ agent, ...fields }, message),
    warn: (fields, message) => log.warn({ agent, ...fields }, message),
    error: (fields, message) => log.error({ agent, ...fields }, message),
  };
}
