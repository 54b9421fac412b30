import type { CommandModule } from 'yargs';
import type { Verdict } from '../../storage/tools/verify.js';
import { exit } from '../exit.js';
import { printerFor, withOutputFlag } from '../state-output.js';
import { type SiteArguments, siteOf, withSite } from '../state-site.js';

function linesOf(name: string, { sound, checked, problems, problemCount }: Verdict): string[] {
  if (sound && checked) {
    const { commit, records, tasks, sessions, receipts } = checked;
    const counts = `${tasks} task(s), ${sessions} session(s) and ${receipts} receipt(s)`;
    return commit === undefined
      ? [`${name} is sound: ${counts}`]
      : [`${name} is sound at commit ${commit}: ${counts} in ${records} records`];
  }
  const unlisted = problemCount - problems.length;
  return [
    `${name} has ${problemCount} problem(s):`,
    ...problems.map((problem) => `  ${problem}`),
    ...(unlisted > 0 ? [`  and ${unlisted} more`] : []),
    'Restore it from a backup. `troupe state export` saves what can still be read.',
  ];
}

export const stateVerifyCommand: CommandModule<object, SiteArguments> = {
  command: 'verify [dir]',
  describe: 'Check every page and record, and that the records agree',
  builder: (yargs) => withSite(withOutputFlag(yargs)),
  async handler(argv) {
    const print = printerFor(argv);
    const site = await siteOf(argv);
    const { verify } = await import('../../storage/tools/verify.js');
    const verdict = await verify(site);
    print(verdict, linesOf(site.name, verdict));
    await exit(verdict.sound ? 0 : 1);
  },
};
