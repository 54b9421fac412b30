import { isDeepStrictEqual } from 'node:util';
import { quote } from '../../machines/protocol/errors.js';
import type { Turn } from '../agent.js';
import { copyJsonObject } from '../json.js';
import { backstageOf, stepIn } from './backstage.js';
import type { StepContext, StepOptions } from './contract.js';

/**
 * A step for code that may change `turn.state`, as a tool may. It works on a copy, and the keys that
 * it has changed are recorded with its result.
 */
export async function stepWithState<T>(
  turn: Turn,
  name: string,
  fn: (turn: Turn, context: StepContext) => Promise<T>,
  options?: StepOptions,
): Promise<T> {
  if (!backstageOf(turn).canStep()) return stepIn(turn, name, (context) => fn(turn, context));
  const before = copyJsonObject(turn.state, 'the state');
  const onCopy = async (context: StepContext) => {
    const own = { ...turn, state: structuredClone(before) };
    const value = await fn(own, context);
    const after = copyJsonObject(own.state, 'the state');
    const changed = Object.keys({ ...before, ...after })
      .filter((key) => !isDeepStrictEqual(before[key], after[key]))
      .map((key) => ({ key, from: before[key], to: after[key] }));
    return { value, changed: changed.length > 0 ? changed : undefined };
  };
  const { value, changed = [] } = await stepIn(turn, name, onCopy, options);
  for (const { key, from, to } of changed) {
    if (JSON.stringify(turn.state[key]) !== JSON.stringify(from)) {
      throw new Error(
        `${name} and another call or task that ran beside it both changed ${quote(key)} in turn.state`,
      );
    }
    if (to === undefined) delete turn.state[key];
    else turn.state[key] = to;
  }
  return value;
}
