import { existsSync, statSync } from 'node:fs';
import type { CommandModule } from 'yargs';
import { A2AConfigError } from '../../machines/protocol/errors.js';
import { CONSOLE_PORT_OPTIONS } from '../serving/console-options.js';
import { declareFlags, readFlags } from '../flags.js';

export const inspectCommand: CommandModule<object, { dir: string }> = {
  command: 'inspect <dir>',
  describe: 'Open a read-only console on a state directory or a backup',
  builder: (yargs) =>
    declareFlags(yargs, 'Console:', CONSOLE_PORT_OPTIONS).positional('dir', {
      type: 'string',
      demandOption: true,
      describe: 'The state directory or backup',
    }),
  async handler(argv) {
    const { port } = readFlags(CONSOLE_PORT_OPTIONS, argv);
    if (existsSync(argv.dir) && statSync(argv.dir).isFile()) {
      throw new A2AConfigError(
        `${argv.dir} is a file, not a state directory; ` +
          'to inspect an agent as it runs, give --inspect to troupe serve',
      );
    }
    const { openReadOnly } = await import('../../storage/lmdb/read-only.js');
    const { openConsole } = await import('../../transport/console/listener.js');
    const store = await openReadOnly(argv.dir);
    process.stdout.write(`${await openConsole({ name: argv.dir, store: () => store }, port)}\n`);
  },
};
