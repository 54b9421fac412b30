/** What a task has spent on models, as its metadata records it. */
import type { JsonObject } from '../../machines/protocol/a2a.js';
import { propertyOf } from '../../machines/protocol/errors.js';
import {
  foldTask,
  isMilestone,
  type NumberedEvent,
  type TaskIds,
} from '../../machines/task-log.js';
import type { StoreReader } from '../../storage/store.js';
import { TOKEN_KINDS } from '../../storage/usage.js';
import type { Usage } from '../agent.js';
import { copyJson, isObject } from '../json.js';
import { parserOf, type Shape } from '../operations/shape.js';

const TOTALS = ['inputTokens', 'outputTokens', 'totalTokens'] as const;
const OF_A_MODEL = [...TOKEN_KINDS, 'totalTokens'] as const;

type Counts = Record<string, number>;

/** Its keys are those that it has in a task's metadata and log line. */
export type TaskUsage = { usage?: Counts; usageByModel?: Record<string, Counts> };

const count: Shape = { type: 'integer', minimum: 0, maximum: Number.MAX_SAFE_INTEGER };

const parseUsage = parserOf<Usage>(
  {
    type: 'object',
    required: ['model'],
    properties: {
      model: { type: 'string', maxLength: 1000 },
      ...Object.fromEntries(TOKEN_KINDS.map((kind) => [kind, count])),
    },
  },
  'usage',
);

/** A count as a model's server gave it. Odd arithmetic there is no reason to lose its answer. */
export function tokensOf(tokens = 0): number {
  return Number.isSafeInteger(tokens) ? Math.max(0, tokens) : 0;
}

export function usageOf(given: unknown): Usage {
  return parseUsage(copyJson(given, 'usage'));
}

/** An agent can put anything in its metadata, and only numbers are taken from it. */
function sumOf(names: readonly string[], ...terms: unknown[]): Counts {
  const total = (name: string): number =>
    terms.reduce((sum: number, term) => {
      const tokens = propertyOf(term, name);
      return typeof tokens === 'number' ? sum + tokens : sum;
    }, 0);
  return Object.fromEntries(names.map((name) => [name, total(name)]));
}

export function usageIn({ usage, usageByModel }: JsonObject = {}): TaskUsage {
  const found: TaskUsage = {};
  if (isObject(usage)) found.usage = sumOf(TOTALS, usage);
  if (isObject(usageByModel)) {
    found.usageByModel = Object.fromEntries(
      Object.entries(usageByModel).map(([model, counts]) => [model, sumOf(OF_A_MODEL, counts)]),
    );
  }
  return found;
}

export function withUsage({ usage, usageByModel }: TaskUsage, used: Usage): Required<TaskUsage> {
  const { model, inputTokens = 0, outputTokens = 0 } = used;
  const more = { ...used, totalTokens: inputTokens + outputTokens };
  return {
    usage: sumOf(TOTALS, usage, more),
    usageByModel: { ...usageByModel, [model]: sumOf(OF_A_MODEL, usageByModel?.[model], more) },
  };
}

export function usageAfter(task: TaskIds, events: NumberedEvent[]): TaskUsage {
  const milestones = events.filter(({ event }) => isMilestone(event));
  return usageIn(foldTask(task, milestones).metadata);
}

/** Reads none of the task's output. */
export async function storedUsage({ tasks }: StoreReader, taskId: string): Promise<TaskUsage> {
  const record = await tasks.get(taskId);
  const outline = record && (await tasks.outline(record));
  return outline ? usageAfter(record, outline) : {};
}
