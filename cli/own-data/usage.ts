import { listUsage, type UsageReport } from '../../runtime/operations/usage.js';
import { type Arguments, readClientFlags } from '../client/flags.js';
import type { Run } from '../client/run.js';
import { printerFor } from '../state-output.js';
import { type Place, siteAt } from '../state-site.js';
import { USAGE_FLAGS } from './flags.js';

const COLUMNS = {
  day: 'Day',
  principal: 'Principal',
  model: 'Model',
  calls: 'Calls',
  inputTokens: 'Input',
  outputTokens: 'Output',
  totalTokens: 'Total',
};

function linesOf({ since, until, usage }: UsageReport): string[] {
  if (usage.length === 0) return [`no usage from ${since} to ${until}`];
  const rows = [COLUMNS, ...usage];
  const columns = (Object.keys(COLUMNS) as (keyof typeof COLUMNS)[]).map((name) => {
    const cells = rows.map((row) => String(row[name]));
    const width = cells.reduce((most, cell) => Math.max(most, cell.length), 0);
    const isCount = typeof usage[0]?.[name] === 'number';
    return cells.map((cell) => (isCount ? cell.padStart(width) : cell.padEnd(width)));
  });
  return rows.map((_, index) => columns.map((cells) => cells[index]).join('  '));
}

export async function onServer(run: Run): Promise<number> {
  const { argv, remote } = run;
  const report = await remote.listUsage(readClientFlags(USAGE_FLAGS, argv), run.callOptions());
  printerFor(argv)(report, linesOf(report));
  return 0;
}

export async function onStore(place: Place, argv: Arguments): Promise<number> {
  const [query, print] = [readClientFlags(USAGE_FLAGS, argv), printerFor(argv)];
  const store = await (await siteAt(place)).follow();
  const report = await listUsage(store, query, Date.now()).finally(() => store.close());
  print(report, linesOf(report));
  return 0;
}
