import { pipeline } from 'node:stream/promises';
import type { CommandModule } from 'yargs';
import { messageOf, propertyOf, TroupeError } from '../../machines/protocol/errors.js';
import { DIRECTORY, jsonLine } from '../state-output.js';

export const stateExportCommand: CommandModule<object, { dir: string }> = {
  command: 'export <dir>',
  describe: 'Print every task, session, artifact and receipt as a line of JSON',
  builder: (yargs) => yargs.positional('dir', DIRECTORY),
  async handler({ dir }) {
    const { exportState } = await import('../../storage/lmdb/tools/export.js');
    let problems = 0;
    async function* lines(): AsyncIterable<string> {
      for await (const line of exportState(dir)) {
        if (line.type === 'unreadable') problems++;
        yield jsonLine(line);
      }
    }
    try {
      await pipeline(lines, process.stdout, { end: false });
    } catch (error) {
      if (propertyOf(error, 'code') === 'EPIPE') return; // the reader, such as `head`, has enough
      if (propertyOf(error, 'syscall') !== 'write') throw error;
      throw new TroupeError(`the export is incomplete: ${messageOf(error)}`);
    }
    if (problems === 0) return;
    throw new TroupeError(
      `${dir} is damaged, so the export may be incomplete; ` +
        `its last ${problems} line(s) name what could not be read`,
    );
  },
};
