/** The refusals that every store gives, in the same words. */
import { isTerminal, stateName } from '../machines/protocol/a2a.js';
import type { Commit, TaskRecord } from './records.js';
import type { Refusal } from './store.js';

export const overtaken = (reason: string): Refusal => ({ kind: 'overtaken', reason });

/** Whether the commit follows the stored task, at the session's `epoch` if that is stored. */
export function staleness(
  { task: { taskId, revision }, epoch: known }: Commit,
  stored: Pick<TaskRecord, 'state' | 'revision'> | undefined,
  epoch: number | undefined,
): Refusal | undefined {
  if (stored && isTerminal(stored.state)) {
    return overtaken(`task ${taskId} is ${stateName(stored.state)} for good`);
  }
  const [actual, expected] = [stored?.revision ?? 0, revision - 1];
  if (actual !== expected) {
    return overtaken(`task ${taskId} is at revision ${actual}, not ${expected}`);
  }
  if (known === undefined || epoch === undefined || epoch === known) return undefined;
  return overtaken(`the session of task ${taskId} is at epoch ${epoch}, not ${known}`);
}

export function duplicateOf(taskId: string): Refusal {
  return { kind: 'duplicate', reason: `the message already belongs to task ${taskId}` };
}

export function fullAt(flag: string, max: number): Refusal {
  const reason =
    `${flag} (${max}) is reached and everything kept is still in use: unfinished, being read, or ` +
    'owed to a webhook. Finish or cancel a task, or delete a webhook that fails; then try again';
  return { kind: 'full', reason };
}
