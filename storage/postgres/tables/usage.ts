import { segment, usageName } from '../../names.js';
import type { UsageReader } from '../../store.js';
import { type DailyUsage, plus } from '../../usage.js';
import { given, type Query, sql } from '../sql.js';

const MOST = sql`${Number.MAX_SAFE_INTEGER}::bigint`;

type Row = Omit<DailyUsage, 'principal' | 'model'> & {
  names: Pick<DailyUsage, 'principal' | 'model'>;
};

export function usageReader(query: Query): UsageReader {
  return {
    async list({ principal, since = '', until = '~' }) {
      const whose = principal === undefined ? sql`true` : sql`principal = ${segment(principal)}`;
      const rows = await query<Row>(sql`
        SELECT day, names, calls, input_tokens AS "inputTokens", output_tokens AS "outputTokens",
          cached_input_tokens AS "cachedInputTokens", cache_write_tokens AS "cacheWriteTokens",
          reasoning_tokens AS "reasoningTokens"
        FROM troupe.usage WHERE ${whose} AND day BETWEEN ${since} AND ${until}`);
      return rows.map(({ day, names, ...counts }) => ({ day, ...names, ...counts }));
    },
  };
}

/** Every replica locks these rows last and in one order, so that none deadlocks on them. */
export function addUsage(query: Query, spent: DailyUsage[]): void {
  if (spent.length === 0) return;
  const sums = new Map<string, DailyUsage>();
  for (const usage of spent) sums.set(usageName(usage), plus(usage, sums.get(usageName(usage))));
  const rows = Array.from(sums.values(), ({ principal, model, ...counts }) => ({
    ...counts,
    principal: segment(principal),
    model: segment(model),
    names: JSON.stringify({ principal, model }),
  }));
  const table = given(rows, {
    principal: 'text',
    day: 'text',
    model: 'text',
    names: 'json',
    calls: 'bigint',
    inputTokens: 'bigint',
    outputTokens: 'bigint',
    cachedInputTokens: 'bigint',
    cacheWriteTokens: 'bigint',
    reasoningTokens: 'bigint',
  });
  void query(sql`
    INSERT INTO troupe.usage AS u SELECT * FROM ${table} ORDER BY principal, day, model
    ON CONFLICT (principal, day, model) DO UPDATE SET
      calls = u.calls + excluded.calls,
      input_tokens = least(u.input_tokens + excluded.input_tokens, ${MOST}),
      output_tokens = least(u.output_tokens + excluded.output_tokens, ${MOST}),
      cached_input_tokens = least(u.cached_input_tokens + excluded.cached_input_tokens, ${MOST}),
      cache_write_tokens = least(u.cache_write_tokens + excluded.cache_write_tokens, ${MOST}),
      reasoning_tokens = least(u.reasoning_tokens + excluded.reasoning_tokens, ${MOST})`);
}
