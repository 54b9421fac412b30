/** Turns what a caller gives into the request that is sent. */
import { randomUUID } from 'node:crypto';
import type { SendMessageRequest } from '../../machines/protocol/a2a.js';
import { A2AConfigError, messageOf } from '../../machines/protocol/errors.js';
import { ANSWERS_URI } from '../../machines/protocol/extensions.js';
import { type Lineage, OUTFITTER_KEY, OUTFITTER_URI } from '../../machines/protocol/lineage.js';
import type { Content } from '../../runtime/agent.js';
import {
  STRUCTURED_OUTPUT_KEY,
  STRUCTURED_OUTPUT_URI,
} from '../../runtime/extensions/structured-output.js';
import { copyJson } from '../../runtime/json.js';
import { parseSendMessage } from '../../runtime/operations/requests.js';
import type { Peer } from './peer.js';
import type { InvokeOptions, Schema } from './remote.js';
import { type Expectation, structuredRequest } from './structured.js';

export type AnyInvokeOptions = InvokeOptions<Schema | undefined>;

export function lineageOf({ parent, lineage }: AnyInvokeOptions): Lineage | undefined {
  if (parent && !parent.lineage) throw new Error("parent must be the calling agent's turn");
  const { ticketRunId, policyDigest, task } = parent?.lineage ?? {};
  const fields = [
    ...Object.entries({ ticketRunId, policyDigest, parent: task }),
    ...Object.entries(lineage ?? {}),
  ].filter(([, value]) => value !== undefined);
  return fields.length > 0 ? Object.fromEntries(fields) : undefined;
}

function metadataOf(options: AnyInvokeOptions): object | undefined {
  const { metadata, taskId, questionId } = options;
  const lineage = lineageOf(options);
  if (questionId !== undefined && (typeof questionId !== 'string' || taskId === undefined)) {
    throw new Error('questionId (--question-id) must be text, and come with the id of its task');
  }
  if (!lineage && !questionId) return metadata;
  const answers = questionId ? { messageId: questionId } : undefined;
  return {
    ...metadata,
    ...(lineage && { [OUTFITTER_KEY]: lineage }),
    ...(answers && { [ANSWERS_URI]: answers }),
  };
}

/** The part of the request that needs no card, checked as a server would check it. */
export function draftOf(content: Content, options: AnyInvokeOptions): SendMessageRequest {
  const { messageId = randomUUID(), contextId, taskId, extensions, referenceTaskIds } = options;
  try {
    const message = {
      messageId,
      role: 'ROLE_USER',
      parts: typeof content === 'string' ? [{ text: content }] : content,
      contextId,
      taskId,
      metadata: metadataOf(options),
      extensions,
      referenceTaskIds,
    };
    const configuration = { acceptedOutputModes: options.acceptedOutputModes };
    return parseSendMessage({ message: copyJson(message, 'message'), configuration });
  } catch (error) {
    throw new A2AConfigError(`the message cannot be sent: ${messageOf(error)}`);
  }
}

/** Adds the extensions, which depend on the card. */
export function requestFor(
  peer: Peer,
  { message, configuration }: SendMessageRequest,
  expectation?: Expectation,
): SendMessageRequest {
  const extensions = new Set(message.extensions);
  const request = { message: { ...message }, configuration: { ...configuration } };
  // To a peer that does not declare the extension, lineage is plain metadata. So is a question's id.
  if (message.metadata?.[OUTFITTER_KEY] && peer.extension(OUTFITTER_URI)) {
    extensions.add(OUTFITTER_URI);
  }
  if (message.metadata?.[ANSWERS_URI] && peer.extension(ANSWERS_URI)) extensions.add(ANSWERS_URI);
  if (expectation) extensions.add(STRUCTURED_OUTPUT_URI);
  if (extensions.size > 0) request.message.extensions = [...extensions];
  if (!expectation) return request;
  request.configuration.acceptedOutputModes ??= ['application/json'];
  const payload = structuredRequest(expectation, peer.extension(STRUCTURED_OUTPUT_URI));
  return { ...request, metadata: { [STRUCTURED_OUTPUT_KEY]: payload } };
}
