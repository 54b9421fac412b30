import type { CommandModule } from 'yargs';
import type { Verdict } from '../../storage/lmdb/tools/verify.js';
import { exit } from '../exit.js';
import { DIRECTORY, printerFor, withOutputFlag } from '../state-output.js';

function linesOf(directory: string, { sound, checked, problems, problemCount }: Verdict): string[] {
  if (sound && checked) {
    const { commit, records, tasks, sessions, receipts } = checked;
    return [
      `${directory} is sound at commit ${commit}: ${tasks} task(s), ${sessions} session(s) and ` +
        `${receipts} receipt(s) in ${records} records`,
    ];
  }
  const unlisted = problemCount - problems.length;
  return [
    `${directory} has ${problemCount} problem(s):`,
    ...problems.map((problem) => `  ${problem}`),
    ...(unlisted > 0 ? [`  and ${unlisted} more`] : []),
    'Restore it from a backup. `troupe state export` saves what can still be read.',
  ];
}

export const stateVerifyCommand: CommandModule<object, { dir: string }> = {
  command: 'verify <dir>',
  describe: 'Check every page and record, and that the records agree',
  builder: (yargs) => withOutputFlag(yargs).positional('dir', DIRECTORY),
  async handler(argv) {
    const print = printerFor(argv);
    const { verifyState } = await import('../../storage/lmdb/tools/verify.js');
    const verdict = await verifyState(argv.dir);
    print(verdict, linesOf(argv.dir, verdict));
    await exit(verdict.sound ? 0 : 1);
  },
};
