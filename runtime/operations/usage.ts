/** What has been spent on models, for those who ask. */
import { quote } from '../../machines/protocol/errors.js';
import { invalidParams } from '../../machines/protocol/protocol-error.js';
import type { StoreReader } from '../../storage/store.js';
import type { DailyUsage, UsageQuery } from '../../storage/usage.js';
import { DAY_MS, dayOf, totalOf } from '../budget.js';

const DEFAULT_DAYS = 30;

export interface UsageRow extends DailyUsage {
  /** What counts against a budget. */
  totalTokens: number;
}

export interface UsageReport {
  since: string;
  until: string;
  /** By day, then principal, then model. */
  usage: UsageRow[];
}

function checkDay(field: string, day: unknown): string {
  // `Date` would take 30 February for a day in March.
  if (typeof day === 'string' && new Date(day).toJSON()?.slice(0, 10) === day) return day;
  throw invalidParams(field, `must be a day such as 2026-03-01, not ${quote(String(day))}`);
}

function inOrder(one: DailyUsage, other: DailyUsage): number {
  const field = (['day', 'principal', 'model'] as const).find((key) => one[key] !== other[key]);
  return field && one[field] < other[field] ? -1 : 1;
}

/** By default, of the 30 days that end today. */
export async function listUsage(
  store: StoreReader,
  query: UsageQuery,
  now: number,
): Promise<UsageReport> {
  const until = checkDay('until', query.until ?? dayOf(now));
  const monthBefore = Math.max(0, Date.parse(until) - (DEFAULT_DAYS - 1) * DAY_MS);
  const since = checkDay('since', query.since ?? dayOf(monthBefore));
  if (since > until) throw invalidParams('since', `is after ${until}, the last day`);
  const found = await store.usage.list({ principal: query.principal, since, until });
  const usage = found.sort(inOrder).map((row) => ({ ...row, totalTokens: totalOf(row) }));
  return { since, until, usage };
}
