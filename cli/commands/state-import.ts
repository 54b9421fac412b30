import { createReadStream, statSync } from 'node:fs';
import { addAbortSignal, type Readable } from 'node:stream';
import type { CommandModule } from 'yargs';
import type { Imported } from '../../storage/tools/import.js';
import { exit, interruption, UsageError } from '../exit.js';
import { printerFor, withOutputFlag } from '../state-output.js';
import { type SiteArguments, siteOf, withSite } from '../state-site.js';

function inputOf({ dir, file }: SiteArguments & { file?: unknown }): Readable {
  const how = 'give the export on standard input, or with --file';
  if (dir && statSync(dir, { throwIfNoEntry: false })?.isFile()) {
    throw new UsageError(`${dir} is a file, not a directory to import into; ${how}`);
  }
  if (Array.isArray(file)) throw new UsageError('--file is given more than once');
  if (typeof file === 'string' && file !== '-') return createReadStream(file);
  if (process.stdin.isTTY) throw new UsageError(how);
  return process.stdin;
}

function linesOf(name: string, { tasks, sessions, receipts, withheld }: Imported): string[] {
  const { webhooks, stepResults } = withheld;
  const lacks = [
    webhooks > 0 && `${webhooks} webhook(s)`,
    stepResults > 0 && `${stepResults} result(s) of steps`,
  ].filter(Boolean);
  return [
    `${name} holds ${tasks} task(s), ${sessions} session(s) and ${receipts} receipt(s)`,
    ...(lacks.length > 0
      ? [`It lacks ${lacks.join(' and ')}, which only an export --with-secrets has`]
      : []),
  ];
}

export const stateImportCommand: CommandModule<object, SiteArguments> = {
  command: 'import [dir]',
  describe: 'Fill an empty state directory or database from an export',
  builder: (yargs) =>
    withSite(withOutputFlag(yargs), 'A directory that is new or empty')
      .option('file', {
        type: 'string',
        requiresArg: true,
        describe: 'The export; by default it is read from standard input',
      })
      .option('without-secrets', {
        type: 'boolean',
        describe: 'Go on even if tasks would miss the secrets that the export left out',
      })
      .example('$0 state export ./state --with-secrets | $0 state import', ''),
  async handler(argv) {
    const print = printerFor(argv);
    const site = await siteOf(argv);
    const { importState } = await import('../../storage/tools/import.js');
    const signal = interruption();
    const options = { withoutSecrets: argv['without-secrets'] === true, signal };
    const imported = await importState(site, addAbortSignal(signal, inputOf(argv)), options);
    print(imported, linesOf(site.name, imported));
    await exit(0);
  },
};
