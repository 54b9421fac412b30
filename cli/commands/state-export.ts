import type { CommandModule } from 'yargs';
import { messageOf, propertyOf, TroupeError } from '../../machines/protocol/errors.js';
import { terminalText } from '../../transport/server/terminal-text.js';
import { exitWith } from '../exit.js';
import { type SiteArguments, siteOf, withSite } from '../state-site.js';

/** For the message of a failure to leave. What is still in the pipe may never be read. */
const LAST_OUTPUT_MS = 1000;

/** A control character becomes an escape that JSON reads as that same character. */
async function* printable(lines: AsyncIterable<string>): AsyncIterable<string> {
  for await (const line of lines) yield `${terminalText(line)}\n`;
}

export const stateExportCommand: CommandModule<object, SiteArguments> = {
  command: 'export [dir]',
  describe: 'Print every task, session, artifact and receipt as a line of JSON',
  builder: (yargs) =>
    // It has no variable, which could put secrets in an export that nobody meant to have them.
    withSite(yargs).option('with-secrets', {
      type: 'boolean',
      describe: "Include webhooks' URLs and credentials, and every other secret that is stored",
    }),
  async handler(argv) {
    const site = await siteOf(argv);
    const { exportState } = await import('../../storage/tools/export.js');
    const { printAtPace, ReaderTooSlow } = await import('../slow-reader.js');
    const options = { withSecrets: argv['with-secrets'] === true };
    let problems: number;
    try {
      problems = await exportState(site, options, (lines, reading) =>
        printAtPace(printable(lines), () => reading.bytes()),
      );
    } catch (error) {
      if (error instanceof ReaderTooSlow) return exitWith(error, LAST_OUTPUT_MS);
      if (propertyOf(error, 'code') === 'EPIPE') return; // the reader, such as `head`, has enough
      if (propertyOf(error, 'syscall') !== 'write') throw error;
      throw new TroupeError(`the export is incomplete: ${messageOf(error)}`);
    }
    if (problems === 0) return;
    throw new TroupeError(
      `${site.name} is damaged, so the export may be incomplete; ` +
        `its last ${problems} line(s) name what could not be read`,
    );
  },
};
