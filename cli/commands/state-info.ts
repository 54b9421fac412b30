import type { CommandModule } from 'yargs';
import type { StateInfo } from '../../storage/tools/info.js';
import { inUnits, printerFor, withOutputFlag } from '../state-output.js';
import { type SiteArguments, siteOf, withSite } from '../state-site.js';

type Row = [label: string, value: string | number | undefined];

function rowsOfKind(info: StateInfo): Row[] {
  const size = inUnits(info.fileBytes);
  if ('replicas' in info) {
    return [
      ['Replicas', info.replicas.join(', ') || 'none running'],
      ['Database', size],
    ];
  }
  return [
    ['Commit', info.commit],
    ['Sealed', info.sealed ? 'yes' : 'no; unless a clean stop comes first, a start checks it'],
    ['Database', `${size}, of which ${inUnits(info.usedBytes)} in use`],
  ];
}

function linesOf(info: StateInfo): string[] {
  const states = Object.entries(info.tasks).filter(([, count]) => count > 0);
  const tasks = states.reduce((sum, [, count]) => sum + count, 0);
  const rows: Row[] = [
    ['Format', info.format],
    ...rowsOfKind(info),
    ['Tasks', tasks],
    ...states.map(([state, count]): Row => [`  ${state}`, count]),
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

export const stateInfoCommand: CommandModule<object, SiteArguments> = {
  command: 'info [dir]',
  describe: 'Show what a state directory or a database holds and is bound to',
  builder: (yargs) => withSite(withOutputFlag(yargs)),
  async handler(argv) {
    const print = printerFor(argv);
    const info = await (await siteOf(argv)).describe();
    print(info, linesOf(info));
  },
};
