/** What has been spent on models, summed three ways. */
import { listUsage, type UsageRow } from '../../runtime/operations/usage.js';
import { USAGE_COUNTS } from '../../storage/usage.js';
import type { Subject } from './subject.js';
import type { Spending, Spent, Usage } from './views.js';

const SHOWN = 100;

function sumOf(name: string, rows: UsageRow[]): Spent {
  const counts = [...USAGE_COUNTS, 'totalTokens' as const].map((count) => [
    count,
    rows.reduce((sum, row) => sum + row[count], 0),
  ]);
  return { name, ...Object.fromEntries(counts) };
}

function spendingBy(field: 'principal' | 'model' | 'day', rows: UsageRow[]): Spending {
  const groups = new Map<string, UsageRow[]>();
  for (const row of rows) {
    const group = groups.get(row[field]) ?? [];
    groups.set(row[field], group);
    group.push(row);
  }
  const sums = Array.from(groups, ([name, group]) => sumOf(name, group));
  // The rows come in the order of their days.
  if (field === 'day') sums.reverse();
  else sums.sort((a, b) => b.totalTokens - a.totalTokens);
  return { sums: sums.slice(0, SHOWN), count: sums.length };
}

export async function usageOf(subject: Subject, query: URLSearchParams): Promise<Usage> {
  const given = (name: string): string | undefined => query.get(name) || undefined;
  const wanted = { principal: given('spender'), since: given('since'), until: given('until') };
  const { since, until, usage } = await (subject.live?.service.operator().usage(wanted) ??
    listUsage(subject.store(), wanted, Date.now()));
  const model = given('model');
  const rows = usage.filter((row) => model === undefined || row.model === model);
  return {
    since,
    until,
    total: sumOf('', rows),
    principals: spendingBy('principal', rows),
    models: spendingBy('model', rows),
    days: spendingBy('day', rows),
  };
}
