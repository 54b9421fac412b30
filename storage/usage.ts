/** What principals have spent on models. It belongs to no task, so it outlasts them all. */

export const TOKEN_KINDS = [
  'inputTokens',
  'outputTokens',
  'cachedInputTokens',
  'cacheWriteTokens',
  'reasoningTokens',
] as const;

export const USAGE_COUNTS = ['calls', ...TOKEN_KINDS] as const;

/** One principal's calls of one model on one day. */
export interface DailyUsage extends Record<(typeof USAGE_COUNTS)[number], number> {
  /** In UTC, such as `2026-03-01`. */
  day: string;
  principal: string;
  model: string;
}

export interface UsageQuery {
  principal?: string;
  /** The first day and the last. */
  since?: string;
  until?: string;
}

export function plus(one: DailyUsage, other: DailyUsage | undefined): DailyUsage {
  const sum = { ...one };
  for (const count of USAGE_COUNTS) {
    sum[count] = Math.min(one[count] + (other?.[count] ?? 0), Number.MAX_SAFE_INTEGER);
  }
  return sum;
}
