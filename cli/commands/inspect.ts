import { existsSync, statSync } from 'node:fs';
import type { CommandModule } from 'yargs';
import { A2AConfigError } from '../../machines/protocol/errors.js';
import { CONSOLE_PORT_OPTIONS } from '../serving/console-options.js';
import { declareFlags, readFlags } from '../flags.js';
import { type SiteArguments, siteOf, withSite } from '../state-site.js';

export const inspectCommand: CommandModule<object, SiteArguments> = {
  command: 'inspect [dir]',
  describe: 'Open a read-only console on a state directory, a backup or a database',
  builder: (yargs) => withSite(declareFlags(yargs, 'Console:', CONSOLE_PORT_OPTIONS)),
  async handler(argv) {
    const { port } = readFlags(CONSOLE_PORT_OPTIONS, argv);
    if (argv.dir && existsSync(argv.dir) && statSync(argv.dir).isFile()) {
      throw new A2AConfigError(
        `${argv.dir} is a file, not a state directory; ` +
          'to inspect an agent as it runs, give --inspect to troupe serve',
      );
    }
    const site = await siteOf(argv);
    const { openConsole } = await import('../../transport/console/listener.js');
    const store = await site.follow();
    const subject = { name: site.name, isDatabase: argv.dir === undefined, store: () => store };
    process.stdout.write(`${await openConsole([subject], port)}\n`);
  },
};
