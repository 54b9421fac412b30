/** What a retry with `keepSteps` takes over from the task that failed. */
import { type JsonObject, type Message, stateName } from '../../machines/protocol/a2a.js';
import { roleAskedBy } from '../../machines/protocol/approvals.js';
import { propertyOf } from '../../machines/protocol/errors.js';
import { OUTFITTER_KEY } from '../../machines/protocol/lineage.js';
import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import { type Step, type StepEntry, StepLog } from '../../machines/step-log.js';
import type { OutputEvent } from '../../machines/task-log.js';
import type { Commit, TaskRecord, TurnInput } from '../../storage/records.js';
import type { Store } from '../../storage/store.js';
import { eventsOf } from '../operations/reading.js';
import type { Delivery } from '../tasks/live-task.js';
import type { TaskIdentity } from '../turn/turn-draft.js';
import { isCutOff, standing } from './ledger.js';

export interface Inheritance {
  message: Message;
  input: TurnInput;
  steps: StepEntry[];
  outputs: OutputEvent[];
  /** What the agent had set. */
  metadata: JsonObject;
}

const isYesOfRole = ({ question, end }: Step): boolean =>
  roleAskedBy(question) !== undefined &&
  propertyOf(propertyOf(end?.outcome, 'value'), 'approved') === true;

/**
 * A role's yes is for one run of what follows it, and the caller alone cannot have a second. It is
 * taken to be for the first step after it that is not safe to repeat.
 */
function spentApprovals(steps: Step[], again: Set<string>): Step[] {
  return steps.filter((ask, at) => {
    if (!isYesOfRole(ask)) return false;
    const allowed = steps.slice(at).find(({ kind, idempotent }) => kind === 'step' && !idempotent);
    return allowed !== undefined && again.has(allowed.step);
  });
}

/**
 * Without the steps that are to run again: the one that failed the task, those that its end cut off,
 * and errors that no step came after. A failure that the agent caught and went on from stays one, or
 * the retry would take another way than the later steps did. So does any doubt but the fatal one.
 */
function keptOf(entries: StepEntry[]): StepEntry[] {
  const lastBegan = entries.findLastIndex(({ type }) => type === 'began');
  const again = new Set<string>();
  const steps = [...new StepLog(entries).steps.values()];
  for (const { step, kind, end, isFatal } of steps) {
    if (isFatal || (!end && kind === 'step')) again.add(step);
  }
  for (const entry of entries.slice(lastBegan + 1)) {
    if (entry.type === 'ended' && ['error', 'timeout'].includes(entry.outcome.type))
      again.add(entry.step);
  }
  for (const { step } of spentApprovals(steps, again)) again.add(step);
  return entries.filter((entry) => {
    // An answer names an event of the failed task. One that an ask has taken is in its outcome.
    if (entry.type === 'answer' || entry.type === 'holds' || entry.type === 'tool') return false;
    if (entry.type === 'threw') return false;
    return entry.type === 'signal' || entry.type === 'run' || !again.has(entry.step);
  });
}

export async function inheritanceOf(store: Store, failed: TaskRecord): Promise<Inheritance> {
  const { taskId, state, lastEvent } = failed;
  const refuse = (problem: string): never => {
    const message = `the steps of task ${taskId} cannot be kept: ${problem}`;
    throw new ProtocolError('UNSUPPORTED_OPERATION', message, { taskId });
  };
  if (state !== 'TASK_STATE_FAILED') refuse(`it is ${stateName(state)}, not failed`);
  const carry = await store.tasks.carry(taskId);
  const input = carry ? carry.firstInput : await store.tasks.input(taskId);
  const events = await eventsOf(store, taskId, { after: 0, through: lastEvent });
  const [first] = events.map(({ event }) => 'status' in event && event.received);
  if (!input || !first) return refuse('it has none on record; retry it without keeping them');

  const steps = keptOf(await store.tasks.steps(taskId));
  const log = new StepLog(steps);
  const said = standing(events.map(({ event }) => event)).filter(
    (event) => event.source && !isCutOff(event, log),
  );
  // The retry has a lineage of its own, and counts only what it spends itself.
  const {
    [OUTFITTER_KEY]: _lineage,
    usage: _usage,
    usageByModel: _byModel,
    ...metadata
  }: JsonObject = Object.fromEntries(
    said.flatMap((event) => ('status' in event ? Object.entries(event.metadata ?? {}) : [])),
  );
  const outputs = said.filter((event): event is OutputEvent => !('status' in event));
  return {
    message: first,
    input: { ...input, seed: input.seed ?? taskId },
    steps,
    outputs,
    metadata,
  };
}

/** The delivery of a retry's own message, with all but its lineage, trace and caller from the failed task. */
export function heirOf(
  { command, turn }: Delivery,
  { taskId }: TaskIdentity,
  { message, input, steps, outputs, metadata }: Inheritance,
  claim: Commit['claim'],
): Delivery {
  const { lineage, trace, caller = input.caller } = turn?.input ?? {};
  const merged = { ...metadata, ...('note' in command && command.note.metadata) };
  const note = {
    received: { ...message, taskId },
    metadata: Object.keys(merged).length > 0 ? merged : undefined,
  };
  return {
    command: { type: 'message', note },
    turn: {
      ...turn,
      claim,
      input: { ...input, lineage, trace, caller },
      inherited: { steps, outputs },
    },
  };
}
