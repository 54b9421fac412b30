import type { ContentBlock, PromptCapabilities } from '@agentclientprotocol/sdk';
import type { Json, Part } from '../../../machines/protocol/a2a.js';
import { quote } from '../../../machines/protocol/errors.js';
import { plainTypeOf, textFileIn } from '../text-files.js';

export const textBlock = (text: string): ContentBlock => ({ type: 'text', text });

/** One part of the caller's message, in a form that this agent says it takes. */
export function blockOf(part: Part, takes: PromptCapabilities = {}): ContentBlock {
  const { raw, url, filename: name = 'attachment' } = part;
  if (url !== undefined) return { type: 'resource_link', uri: url, name, mimeType: part.mediaType };
  if (raw === undefined) return textBlock(part.text ?? JSON.stringify(part.data));
  const text = textFileIn(part);
  if (text) return textBlock(text);

  const mimeType = plainTypeOf(part);
  const data = Buffer.from(raw, 'base64').toString('base64');
  if (mimeType.startsWith('image/') && takes.image) return { type: 'image', data, mimeType };
  if (mimeType.startsWith('audio/') && takes.audio) return { type: 'audio', data, mimeType };
  if (takes.embeddedContext) {
    const uri = `attachment:${encodeURIComponent(name)}`;
    return { type: 'resource', resource: { uri, mimeType, blob: data } };
  }
  throw new Error(`the ACP agent takes no files of type ${quote(mimeType)}`);
}

export function partOf(block: ContentBlock): Part {
  switch (block.type) {
    case 'text':
      return { text: block.text };
    case 'image':
    case 'audio':
      return { raw: block.data, mediaType: block.mimeType };
    case 'resource_link':
      return { url: block.uri, filename: block.name, mediaType: block.mimeType ?? undefined };
    case 'resource': {
      const { resource } = block;
      const content = 'text' in resource ? { text: resource.text } : { raw: resource.blob };
      return { ...content, mediaType: resource.mimeType ?? undefined };
    }
  }
}

/** For an agent that cannot take up a session of its own again. */
export function recapOf(pastTurns: Json[]): ContentBlock[] {
  if (pastTurns.length === 0) return [];
  const lines = pastTurns.map((pastTurn) => JSON.stringify(pastTurn)).join('\n');
  return [textBlock(`The conversation so far. Do not repeat its work.\n${lines}\n\nNow:`)];
}
