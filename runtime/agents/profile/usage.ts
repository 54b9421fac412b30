import type { LanguageModelUsage } from 'ai';
import { propertyOf } from '../../../machines/protocol/errors.js';
import type { Turn } from '../../agent.js';
import { Lanes } from '../../lanes.js';

/** Local subagents work side by side, and add to the one count that their parent's task has. */
const byTask = new Lanes(1);

/** Adds a call of the model to `usage` in the task's metadata. */
export function addUsage(turn: Turn, used: LanguageModelUsage): Promise<void> {
  return byTask.run(turn.taskId, async () => {
    const { metadata } = await turn.task();
    const sum = (name: 'inputTokens' | 'outputTokens' | 'totalTokens'): [string, number] => [
      name,
      Number(propertyOf(metadata?.usage, name) ?? 0) + (used[name] ?? 0),
    ];
    const sums = [sum('inputTokens'), sum('outputTokens'), sum('totalTokens')];
    turn.setMetadata({ usage: Object.fromEntries(sums) });
  });
}
