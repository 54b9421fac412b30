import { destination, pino, stdTimeFunctions } from 'pino';
import type { Logger } from '../../runtime/services/services.js';
import type { Settings } from './settings.js';
import { terminalText } from './terminal-text.js';

/** JSON lines on stderr or, on a terminal, the same made readable. */
export async function stderrLogger(level: Settings['logLevel']): Promise<Logger> {
  const options = { level, base: null, timestamp: stdTimeFunctions.isoTime };
  if (!process.stderr.isTTY) {
    // A log on a full disk must not take the server with it.
    return pino<never>(
      options,
      destination({ fd: 2, maxLength: 1024 * 1024 }).on('error', () => {}),
    );
  }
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
