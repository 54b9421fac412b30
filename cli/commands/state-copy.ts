import type { CommandModule } from 'yargs';
import { DIRECTORY, inUnits, printerFor, withOutputFlag } from '../state-output.js';

const TARGET = { ...DIRECTORY, describe: 'A directory that is new or empty' };

async function copy(source: string, target: string, argv: Record<string, unknown>): Promise<void> {
  const print = printerFor(argv);
  const { copyState } = await import('../../storage/lmdb/tools/copy.js');
  // So that an interrupted copy takes its unfinished files away.
  const stop = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.once(signal, () => stop.abort(new Error(`interrupted by ${signal}`)));
  }
  const copied = await copyState(source, target, stop.signal);
  const { commit, tasks, sessions, bytes } = copied;
  print(copied, [
    `${target} holds ${source} as of commit ${commit}: ` +
      `${tasks} task(s) and ${sessions} session(s) in ${inUnits(bytes)}`,
  ]);
}

export const stateBackupCommand: CommandModule<object, { dir: string; backup: string }> = {
  command: 'backup <dir> <backup>',
  describe: 'Make one consistent copy of a state directory',
  builder: (yargs) =>
    withOutputFlag(yargs).positional('dir', DIRECTORY).positional('backup', TARGET),
  handler: (argv) => copy(argv.dir, argv.backup, argv),
};

export const stateRestoreCommand: CommandModule<object, { backup: string; dir: string }> = {
  command: 'restore <backup> <dir>',
  describe: 'Make a new state directory from a backup',
  builder: (yargs) =>
    withOutputFlag(yargs)
      .positional('backup', { ...DIRECTORY, describe: 'The backup' })
      .positional('dir', TARGET),
  handler: (argv) => copy(argv.backup, argv.dir, argv),
};
