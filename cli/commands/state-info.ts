import type { CommandModule } from 'yargs';
import type { StateInfo } from '../../storage/lmdb/tools/info.js';
import { DIRECTORY, inUnits, printerFor, withOutputFlag } from '../state-output.js';

function linesOf(info: StateInfo): string[] {
  const states = Object.entries(info.tasks).filter(([, count]) => count > 0);
  const tasks = states.reduce((sum, [, count]) => sum + count, 0);
  const rows: [label: string, value: string | number | undefined][] = [
    ['Format', info.format],
    ['Commit', info.commit],
    ['Sealed', info.sealed ? 'yes' : 'no; unless a clean stop comes first, a start checks it'],
    ['Database', `${inUnits(info.fileBytes)}, of which ${inUnits(info.usedBytes)} in use`],
    ['Tasks', tasks],
    ...states.map(([state, count]): [string, number] => [`  ${state}`, count]),
    ['Owed to webhooks', info.tasksOwedToWebhooks],
    ['Sessions', info.sessions],
    ['Principals', info.principals],
    ['Oldest status', info.oldestStatus],
    ['Newest status', info.newestStatus],
  ];
  return [
    ...rows.flatMap(([label, value]) => (value === undefined ? [] : `${label.padEnd(18)}${value}`)),
    'Bound to',
    ...Object.entries(info.binding).map(([fact, value]) => `  ${fact.padEnd(15)} ${value}`),
  ];
}

export const stateInfoCommand: CommandModule<object, { dir: string }> = {
  command: 'info <dir>',
  describe: 'Show what a state directory holds and is bound to',
  builder: (yargs) => withOutputFlag(yargs).positional('dir', DIRECTORY),
  async handler(argv) {
    const print = printerFor(argv);
    const { describeState } = await import('../../storage/lmdb/tools/info.js');
    const info = await describeState(argv.dir);
    print(info, linesOf(info));
  },
};
