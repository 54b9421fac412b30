/** The checks of what a server says of an erasure, and of usage. */
import { messageOf } from '../../machines/protocol/errors.js';
import type { EraseResponse } from '../../runtime/operations/own-data.js';
import { string } from '../../runtime/operations/requests.js';
import { parserOf, type Shape } from '../../runtime/operations/shape.js';
import type { UsageReport } from '../../runtime/operations/usage.js';
import { USAGE_COUNTS } from '../../storage/usage.js';
import { unusable } from './setbacks.js';

export function readerOf<T>(shape: Shape): (answer: unknown) => T {
  const parse = parserOf<T>(shape, 'result');
  return (answer) => {
    try {
      return parse(answer);
    } catch (error) {
      throw unusable(`the agent's answer cannot be read: ${messageOf(error)}`);
    }
  };
}

const count: Shape = { type: 'integer' };

export const erasureIn = readerOf<EraseResponse>({
  type: 'object',
  required: ['principal', 'tasks', 'sessions'],
  properties: {
    principal: string,
    contextId: string,
    taskId: string,
    tasks: count,
    unfinished: count,
    sessions: count,
    keptContextId: string,
  },
});

const row = {
  day: string,
  principal: string,
  model: string,
  ...Object.fromEntries([...USAGE_COUNTS, 'totalTokens'].map((name) => [name, count])),
};

const reportIn = readerOf<Partial<UsageReport> & Omit<UsageReport, 'usage'>>({
  type: 'object',
  required: ['since', 'until'],
  properties: {
    since: string,
    until: string,
    usage: {
      type: 'array',
      items: { type: 'object', required: Object.keys(row), properties: row },
    },
  },
});

/** The parser leaves out an empty list. */
export function usageIn(answer: unknown): UsageReport {
  const { usage = [], ...days } = reportIn(answer);
  return { ...days, usage };
}
