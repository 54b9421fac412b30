import type { Message, Part, SendMessageRequest } from '../../machines/protocol/a2a.js';
import { quote } from '../../machines/protocol/errors.js';
import { APPROVER_URI } from '../../machines/protocol/extensions.js';
import { invalidParams, ProtocolError } from '../../machines/protocol/protocol-error.js';
import type { Services } from '../services/services.js';

function mediaTypeOf(part: Part): string {
  if (part.mediaType) return part.mediaType;
  if (part.text !== undefined) return 'text/plain';
  return part.data === undefined ? 'application/octet-stream' : 'application/json';
}

function fitsMode(mediaType: string, mode: string): boolean {
  const [given = '', wanted = ''] = [mediaType, mode].map((type) =>
    type.replace(/;.*/s, '').trim().toLowerCase(),
  );
  return [given, `${given.split('/')[0]}/*`, '*/*'].includes(wanted);
}

function checkModes(parts: Part[], modes: string[]): void {
  for (const [index, type] of parts.map(mediaTypeOf).entries()) {
    if (modes.some((mode) => fitsMode(type, mode))) continue;
    const field = `message.parts[${index}].mediaType`;
    const message = `${field} is ${quote(type)}; this agent takes ${modes.join(', ')}`;
    throw new ProtocolError('CONTENT_TYPE_NOT_SUPPORTED', message, { field });
  }
}

function checkLength(parts: Part[], maxInputChars: number): void {
  let characters = 0;
  for (const { text = '' } of parts) {
    characters += text.replace(/[\ud800-\udbff][\udc00-\udfff]/g, ' ').length;
  }
  if (characters <= maxInputChars) return;
  const limit = `--max-input-chars (${maxInputChars})`;
  throw invalidParams('message.parts', `hold ${characters} characters of text, over ${limit}`);
}

/** What holds for a message from anyone. */
export function checkContent(
  { limits }: Services,
  message: Pick<Message, 'parts' | 'metadata'>,
): void {
  checkLength(message.parts, limits.maxInputChars);
  // With it, a caller could pass for an approver, or have an agent that quotes them ask another role.
  if ([message, ...message.parts].some(({ metadata }) => metadata?.[APPROVER_URI] !== undefined)) {
    throw invalidParams(
      'message',
      `must not have the metadata ${APPROVER_URI}, which the server sets`,
    );
  }
}

/** Refuses a well-formed message that this agent does not take. */
export function checkMessage(
  services: Services,
  { message }: SendMessageRequest,
  extensions: string[],
): void {
  const { agent } = services;
  checkContent(services, message);
  if (agent.inputModes?.length) checkModes(message.parts, agent.inputModes);
  const missing = agent.extensions?.find(
    ({ uri, required }) => required && !extensions.includes(uri),
  );
  if (missing) {
    const problem = `this agent needs the extension ${missing.uri}; name it in A2A-Extensions`;
    throw new ProtocolError('EXTENSION_SUPPORT_REQUIRED', problem);
  }
}
