/** Turns what a caller gives into the request that is sent. */
import { randomUUID } from 'node:crypto';
import {
  isActive,
  type Message,
  type SendMessageRequest,
  stateName,
  type Task,
} from '../../machines/protocol/a2a.js';
import { A2AConfigError, messageOf } from '../../machines/protocol/errors.js';
import { KEEP_STEPS_URI } from '../../machines/protocol/extensions.js';
import { type Lineage, OUTFITTER_KEY, OUTFITTER_URI } from '../../machines/protocol/lineage.js';
import type { Content } from '../../runtime/agent.js';
import {
  STRUCTURED_OUTPUT_KEY,
  STRUCTURED_OUTPUT_URI,
} from '../../runtime/extensions/structured-output.js';
import { copyJson, isObject } from '../../runtime/json.js';
import { parseSendMessage } from '../../runtime/operations/requests.js';
import type { Peer } from './peer.js';
import type { InvokeOptions, RetryOptions, Schema } from './remote.js';
import { type Expectation, structuredRequest } from './structured.js';

export type AnyInvokeOptions = InvokeOptions<Schema | undefined>;
export type AnyRetryOptions = RetryOptions<Schema | undefined>;

function lineageOf({ parent, lineage }: AnyInvokeOptions): Lineage | undefined {
  if (parent && !parent.lineage) throw new Error("parent must be the calling agent's turn");
  const { ticketRunId, policyDigest, task } = parent?.lineage ?? {};
  const fields = [
    ...Object.entries({ ticketRunId, policyDigest, parent: task }),
    ...Object.entries(lineage ?? {}),
  ].filter(([, value]) => value !== undefined);
  return fields.length > 0 ? Object.fromEntries(fields) : undefined;
}

/** The part of the request that needs no card, checked as a server would check it. */
export function draftOf(content: Content, options: AnyInvokeOptions): SendMessageRequest {
  const { messageId = randomUUID(), contextId, taskId, extensions, referenceTaskIds } = options;
  try {
    const lineage = lineageOf(options);
    const message = {
      messageId,
      role: 'ROLE_USER',
      parts: typeof content === 'string' ? [{ text: content }] : content,
      contextId,
      taskId,
      metadata: lineage ? { ...options.metadata, [OUTFITTER_KEY]: lineage } : options.metadata,
      extensions,
      referenceTaskIds,
    };
    const configuration = { acceptedOutputModes: options.acceptedOutputModes };
    return parseSendMessage({ message: copyJson(message, 'message'), configuration });
  } catch (error) {
    throw new A2AConfigError(`the message cannot be sent: ${messageOf(error)}`);
  }
}

/** Adds what depends on the card: the extensions, and whether the peer is to answer at once. */
export function requestFor(
  peer: Peer,
  { message, configuration }: SendMessageRequest,
  { streams, expectation }: { streams: boolean; expectation?: Expectation },
): SendMessageRequest {
  const extensions = new Set(message.extensions);
  const request = { message: { ...message }, configuration: { ...configuration } };
  if (!streams) request.configuration.returnImmediately = true;
  // To a peer that does not declare the extension, lineage is plain metadata.
  if (message.metadata?.[OUTFITTER_KEY] && peer.extension(OUTFITTER_URI)) {
    extensions.add(OUTFITTER_URI);
  }
  if (expectation) extensions.add(STRUCTURED_OUTPUT_URI);
  if (extensions.size > 0) request.message.extensions = [...extensions];
  if (!expectation) return request;
  request.configuration.acceptedOutputModes ??= ['application/json'];
  const payload = structuredRequest(expectation, peer.extension(STRUCTURED_OUTPUT_URI));
  return { ...request, metadata: { [STRUCTURED_OUTPUT_KEY]: payload } };
}

const FROM_THE_START = 'to run it from the start, leave out keepSteps (--keep-steps)';

function firstMessageOf(task: Task, peer: Peer, { schema, keepSteps }: AnyRetryOptions): Message {
  const { id: taskId, contextId, status } = task;
  const refuse = (problem: string): never => {
    const about = { taskId, contextId, state: status.state };
    throw new A2AConfigError(`task ${taskId} cannot be retried: ${problem}`, about);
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

/** The content and options of a new attempt at a task. The old attempt's evidence stays with it. */
export function retryOf(
  task: Task,
  peer: Peer,
  given: AnyRetryOptions,
): [Content, AnyInvokeOptions] {
  const first = firstMessageOf(task, peer, given);
  const { keepSteps, ...options } = given;
  // Each attempt asks for its own schema and steps, so it inherits neither request.
  const { [OUTFITTER_KEY]: claimed, [KEEP_STEPS_URI]: _, ...metadata } = first.metadata ?? {};
  const inherited = first.extensions?.filter(
    (uri) => uri !== KEEP_STEPS_URI && uri !== STRUCTURED_OUTPUT_URI,
  );
  const extensions = options.extensions ?? inherited;
  const kept = keepSteps && { [KEEP_STEPS_URI]: { taskId: task.id } };
  const stored = task.metadata?.[OUTFITTER_KEY] ?? claimed;
  const old: Lineage = isObject(stored) ? stored : {};
  const { ticketRunId, policyDigest, parent } = old;
  const lineage = { ticketRunId, policyDigest, parent, ...lineageOf(options) };
  return [
    first.parts,
    {
      ...options,
      contextId: options.contextId ?? task.contextId,
      extensions: keepSteps ? [...(extensions ?? []), KEEP_STEPS_URI] : extensions,
      referenceTaskIds: options.referenceTaskIds ?? first.referenceTaskIds,
      metadata: { ...metadata, ...options.metadata, ...kept },
      lineage: { ...lineage, retryOf: old.task ?? peer.locatorOf(task.id) },
    },
  ];
}
