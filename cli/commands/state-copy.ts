import type { Argv, CommandModule } from 'yargs';
import { interruption, UsageError } from '../exit.js';
import { declareFlags, readFlags } from '../flags.js';
import { inUnits, printerFor, withOutputFlag } from '../state-output.js';
import { ACCESS_OPTIONS } from '../state-site.js';

const TARGET = { type: 'string', describe: 'A directory that is new or empty' } as const;

interface Directories {
  dir: string | undefined;
  backup: string | undefined;
}

const withFlags = (yargs: Argv): Argv =>
  declareFlags(withOutputFlag(yargs), 'Options:', ACCESS_OPTIONS);

const isPath = (word: string | undefined): word is string => word?.includes('://') === false;

/** Whoever leaves out the directory, as other commands allow for a database, is told what to use. */
function lacksDirectory(usage: string, program: string): UsageError {
  return new UsageError(
    `name two directories: troupe state ${usage}. For a database use ${program}, ` +
      'or troupe state export --with-secrets and troupe state import',
  );
}

async function copy(source: string, target: string, argv: Record<string, unknown>): Promise<void> {
  const print = printerFor(argv);
  const { copyState } = await import('../../storage/lmdb/tools/copy.js');
  const copied = await copyState(source, target, interruption(), readFlags(ACCESS_OPTIONS, argv));
  const { commit, tasks, sessions, bytes } = copied;
  print(copied, [
    `${target} holds ${source} as of commit ${commit}: ` +
      `${tasks} task(s) and ${sessions} session(s) in ${inUnits(bytes)}`,
  ]);
}

export const stateBackupCommand: CommandModule<object, Directories> = {
  command: 'backup [dir] [backup]',
  describe: 'Make one consistent copy of a state directory',
  builder: (yargs) =>
    withFlags(yargs)
      .positional('dir', { type: 'string', describe: 'The state directory, or a backup' })
      .positional('backup', TARGET),
  async handler(argv) {
    const { dir, backup } = argv;
    if (!isPath(dir) || !isPath(backup)) {
      throw lacksDirectory('backup DIR BACKUP', 'pg_dump');
    }
    await copy(dir, backup, argv);
  },
};

export const stateRestoreCommand: CommandModule<object, Directories> = {
  command: 'restore [backup] [dir]',
  describe: 'Make a new state directory from a backup',
  builder: (yargs) =>
    withFlags(yargs)
      .positional('backup', { type: 'string', describe: 'The backup' })
      .positional('dir', TARGET),
  async handler(argv) {
    const { backup, dir } = argv;
    if (!isPath(backup) || !isPath(dir)) {
      throw lacksDirectory('restore BACKUP DIR', 'pg_restore');
    }
    await copy(backup, dir, argv);
  },
};

export const stateCompactCommand: CommandModule<object, Pick<Directories, 'dir'>> = {
  command: 'compact [dir]',
  describe: "Write a stopped server's state directory afresh, leaving no trace of what was erased",
  builder: (yargs) =>
    withFlags(yargs).positional('dir', { type: 'string', describe: 'The state directory' }),
  async handler(argv) {
    const { dir } = argv;
    if (!isPath(dir)) {
      throw new UsageError(
        'name a directory: troupe state compact DIR. For a database use VACUUM FULL, with no replica running',
      );
    }
    const print = printerFor(argv);
    const { compactState } = await import('../../storage/lmdb/tools/copy.js');
    const sizes = await compactState(dir, interruption(), readFlags(ACCESS_OPTIONS, argv));
    print(sizes, [
      `${dir} is compacted, from ${inUnits(sizes.bytesBefore)} to ${inUnits(sizes.bytes)}`,
    ]);
  },
};
