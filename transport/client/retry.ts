/** A new attempt at a task, made from what the agent has kept of it. */
import { isActive, type Message, stateName, type Task } from '../../machines/protocol/a2a.js';
import { A2AConfigError } from '../../machines/protocol/errors.js';
import { KEEP_STEPS_URI } from '../../machines/protocol/extensions.js';
import { type Lineage, OUTFITTER_KEY, OUTFITTER_URI } from '../../machines/protocol/lineage.js';
import type { Content } from '../../runtime/agent.js';
import { STRUCTURED_OUTPUT_URI } from '../../runtime/extensions/structured-output.js';
import { isObject } from '../../runtime/json.js';
import { type AnyInvokeOptions, lineageOf } from './message.js';
import type { Peer } from './peer.js';
import type { RetryOptions, Schema } from './remote.js';

export type AnyRetryOptions = RetryOptions<Schema | undefined>;

const TASKS_REMEMBERED = 1000;

/** The lineage that this client gave its latest tasks, for an agent that does not keep it. */
export class SentLineage {
  readonly #byTask = new Map<string, Lineage>();

  note(taskId: string, { metadata }: Message): void {
    const lineage = metadata?.[OUTFITTER_KEY];
    this.#byTask.set(taskId, isObject(lineage) ? lineage : {});
    const [oldest = ''] = this.#byTask.keys();
    if (this.#byTask.size > TASKS_REMEMBERED) this.#byTask.delete(oldest);
  }

  of(taskId: string): Lineage | undefined {
    return this.#byTask.get(taskId);
  }
}

function refusal({ id: taskId, contextId, status }: Task, problem: string): A2AConfigError {
  const about = { taskId, contextId, state: status.state };
  return new A2AConfigError(`task ${taskId} cannot be retried: ${problem}`, about);
}

const FROM_THE_START = 'to run it from the start, leave out keepSteps (--keep-steps)';

function firstMessageOf(task: Task, peer: Peer, { schema, keepSteps }: AnyRetryOptions): Message {
  const { status } = task;
  const refuse = (problem: string): never => {
    throw refusal(task, problem);
  };
  if (isActive(status.state))
    refuse(`it is still ${stateName(status.state)}; watch it or cancel it`);
  if (keepSteps && !peer.extension(KEEP_STEPS_URI)) {
    refuse(`the agent keeps no steps, as its card lacks ${KEEP_STEPS_URI}; ${FROM_THE_START}`);
  }
  if (keepSteps && status.state !== 'TASK_STATE_FAILED') {
    refuse(
      `only a failed task keeps its steps, and it is ${stateName(status.state)}; ${FROM_THE_START}`,
    );
  }
  const first = task.history?.find(({ role }) => role === 'ROLE_USER');
  // With its steps, the agent keeps the failed task's schema too.
  if (first?.extensions?.includes(STRUCTURED_OUTPUT_URI) && schema === undefined && !keepSteps) {
    refuse('it asked for structured output, and a task does not show its schema; give it again');
  }
  return first ?? refuse('the agent did not keep its input');
}

/** Nothing, if the task may have had a lineage that the agent does not show. */
function lineageIn(task: Task, first: Message, peer: Peer, sent?: Lineage): Lineage | undefined {
  const shown = [sent, first.metadata?.[OUTFITTER_KEY], task.metadata?.[OUTFITTER_KEY]];
  if (shown.some(isObject)) return Object.assign({}, ...shown.filter(isObject));
  const showsAll = peer.isTroupe || (first.metadata && !first.extensions?.includes(OUTFITTER_URI));
  return showsAll || !peer.extension(OUTFITTER_URI) ? {} : undefined;
}

/** The content and options of a new attempt at a task. The old attempt's evidence stays with it. */
export function retryOf(
  task: Task,
  peer: Peer,
  given: AnyRetryOptions,
  sent?: Lineage,
): [Content, AnyInvokeOptions] {
  const first = firstMessageOf(task, peer, given);
  const { keepSteps, ...options } = given;
  // Each attempt asks for its own schema and steps, so it inherits neither request.
  const { [OUTFITTER_KEY]: _lineage, [KEEP_STEPS_URI]: _steps, ...metadata } = first.metadata ?? {};
  const inherited = first.extensions?.filter(
    (uri) => uri !== KEEP_STEPS_URI && uri !== STRUCTURED_OUTPUT_URI,
  );
  const extensions = options.extensions ?? inherited;
  const kept = keepSteps && { [KEEP_STEPS_URI]: { taskId: task.id } };
  const old = lineageIn(task, first, peer, sent);
  if (!old && !options.lineage && !options.parent) {
    throw refusal(
      task,
      'the agent takes a lineage but does not show it, so its ticket run would be lost; ' +
        'give lineage (--ticket-run or --lineage), or {} if it had none',
    );
  }
  const { ticketRunId, policyDigest, parent } = old ?? {};
  const lineage = { ticketRunId, policyDigest, parent, ...lineageOf(options) };
  return [
    first.parts,
    {
      ...options,
      contextId: options.contextId ?? task.contextId,
      extensions: keepSteps ? [...(extensions ?? []), KEEP_STEPS_URI] : extensions,
      referenceTaskIds: options.referenceTaskIds ?? first.referenceTaskIds,
      metadata: { ...metadata, ...options.metadata, ...kept },
      lineage: { ...lineage, retryOf: old?.task ?? peer.locatorOf(task.id) },
    },
  ];
}
