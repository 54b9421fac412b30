/** Changes to a model's own messages, without which a provider would refuse to take them back. */
import type { AssistantContent, ModelMessage } from 'ai';

type AssistantPart = Exclude<AssistantContent, string>[number];

/** Closes an exchange that has no answer, since many models need the roles to alternate. */
export const NO_ANSWER: ModelMessage = { role: 'assistant', content: '(no answer)' };

/** A message that is left with no parts is dropped. */
function edited(
  messages: ModelMessage[],
  edit: (parts: AssistantPart[]) => AssistantPart[],
): ModelMessage[] {
  return messages.flatMap((message): ModelMessage[] => {
    if (message.role !== 'assistant') return [message];
    const { content: given } = message;
    const content = edit(typeof given === 'string' ? [{ type: 'text', text: given }] : given);
    return content.length > 0 ? [{ ...message, content }] : [];
  });
}

/** Without text that is only white space, or reasoning that led to nothing. */
export function withoutBlanks(messages: ModelMessage[]): ModelMessage[] {
  return edited(messages, (parts) => {
    const said = parts.filter((part) => part.type !== 'text' || part.text.trim() !== '');
    if (said.some(({ type }) => type === 'tool-call')) return said;
    return said.slice(0, said.findLastIndex(({ type }) => type !== 'reasoning') + 1);
  });
}

/** Claude signs its thinking, and takes it back only after the very words that it first followed. */
export function withoutSignedThinking(messages: ModelMessage[]): ModelMessage[] {
  const isSigned = (part: AssistantPart): boolean =>
    part.type === 'reasoning' &&
    Object.values(part.providerOptions ?? {}).some((own) => own.signature ?? own.redactedData);
  return edited(messages, (parts) => parts.filter((part) => !isSigned(part)));
}

/**
 * The OpenAI-compatible provider files Gemini's signature of a tool call under its own name, but
 * sends back only one that is filed under `google`.
 */
export function withThoughtSignatures(messages: ModelMessage[]): ModelMessage[] {
  const refiled = (part: AssistantPart): AssistantPart => {
    if (part.type !== 'tool-call') return part;
    const { providerOptions: options = {} } = part;
    const [thoughtSignature] = Object.values(options).flatMap((own) => own.thoughtSignature ?? []);
    if (thoughtSignature === undefined) return part;
    // What stays under this name is sent as a field of the call.
    const { thoughtSignature: _moved, ...openaiCompatible } = options.openaiCompatible ?? {};
    const google = { ...options.google, thoughtSignature };
    return { ...part, providerOptions: { ...options, openaiCompatible, google } };
  };
  return edited(messages, (parts) => parts.map(refiled));
}
