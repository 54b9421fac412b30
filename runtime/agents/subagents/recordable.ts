import type { Json } from '../../../machines/protocol/a2a.js';
import type { Turn } from '../../agent.js';
import { bounded } from '../profile/large-results.js';
import type { Outcome } from './subagent.js';

/** A step cannot record a large result, so it is stored before the step ends, and not after. */
export async function recordable(turn: Turn, name: string, outcome: Outcome): Promise<Outcome> {
  if (outcome.kind !== 'result') return outcome;
  const output = await bounded(turn, name, { type: 'json', value: outcome.value });
  return { kind: 'result', value: ('value' in output ? output.value : null) as Json };
}
