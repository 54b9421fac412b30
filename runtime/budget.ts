/** A principal's tokens for a day, held against what the store has counted. */
import { propertyOf } from '../machines/protocol/errors.js';
import { ProtocolError } from '../machines/protocol/protocol-error.js';
import type { DailyUsage } from '../storage/usage.js';
import type { Usage } from './agent.js';
import type { Identity } from './operations/caller.js';
import type { Services } from './services/services.js';

export const DAY_MS = 86_400_000;

export type Spender = Pick<Identity, 'principal' | 'tokensPerDay'>;

export function dayOf(time: number): string {
  return new Date(time).toISOString().slice(0, 10);
}

export function oneCall(principal: string, used: Usage, now: number): DailyUsage {
  const { model, inputTokens = 0, outputTokens = 0, reasoningTokens = 0 } = used;
  const { cachedInputTokens = 0, cacheWriteTokens = 0 } = used;
  const tokens = {
    inputTokens,
    outputTokens,
    cachedInputTokens,
    cacheWriteTokens,
    reasoningTokens,
  };
  return { day: dayOf(now), principal, model, calls: 1, ...tokens };
}

/** The other kinds of token are parts of these two. */
export function totalOf({ inputTokens, outputTokens }: DailyUsage): number {
  return inputTokens + outputTokens;
}

/** Its `code` is what a step keeps of it. */
class BudgetSpentError extends ProtocolError {
  readonly code = 'BUDGET_SPENT';
}

export function isBudgetSpent(error: unknown): boolean {
  return propertyOf(error, 'code') === 'BUDGET_SPENT';
}

export function budgetOf({ limits }: Services, { tokensPerDay }: Spender): number | undefined {
  return tokensPerDay ?? limits.tokensPerDay;
}

/** Rejects once today's tokens are used. For someone with no budget it reads nothing. */
export async function checkBudget(services: Services, spender: Spender): Promise<void> {
  const budget = budgetOf(services, spender);
  if (budget === undefined) return;
  const { principal } = spender;
  const now = services.clock.now();
  const today = dayOf(now);
  const counted = await Promise.all(
    [services.store.usage, ...(services.usageElsewhere?.() ?? [])].map((usage) =>
      usage.list({ principal, since: today, until: today }),
    ),
  );
  const used = counted.flat().reduce((sum, usage) => sum + totalOf(usage), 0);
  if (used < budget) return;
  const retryAfterMs = DAY_MS - (now % DAY_MS);
  throw new BudgetSpentError(
    'BUDGET_SPENT',
    `the daily budget is spent: ${principal} has used ${used} of ${budget} tokens; ` +
      `the count starts again at ${dayOf(now + DAY_MS)}T00:00:00Z`,
    { retryAfterMs },
  );
}
