import { type ContentBlock, HumanMessage } from '@langchain/core/messages';
import type { Part } from '../../../machines/protocol/a2a.js';
import type { Turn } from '../../agent.js';
import { requestFor } from '../json-in-words.js';
import { plainTypeOf, textFileIn } from '../text-files.js';

const MEDIA = ['image', 'audio', 'video'] as const;

function blockOf(part: Part): ContentBlock.Standard {
  const { text, data, raw, url, filename } = part;
  const mimeType = plainTypeOf(part);
  const type = MEDIA.find((medium) => mimeType.startsWith(`${medium}/`)) ?? 'file';
  const metadata = filename === undefined ? {} : { metadata: { filename } };
  if (url !== undefined) return { type, url, mimeType, ...metadata };
  if (raw === undefined) return { type: 'text', text: text ?? JSON.stringify(data) };

  const contents = textFileIn(part);
  if (contents) return { type: 'text', text: contents };
  return { type, data: Buffer.from(raw, 'base64').toString('base64'), mimeType, ...metadata };
}

/** The caller's message. Its content is a plain string, as most nodes expect, unless it has files. */
export function humanMessageOf({ message, outputSchema }: Turn): HumanMessage {
  const request = outputSchema ? [{ text: requestFor(outputSchema) }] : [];
  const blocks = [...message.parts, ...request].map(blockOf);
  const texts = blocks.flatMap((block) => (block.type === 'text' ? block.text : []));
  return texts.length === blocks.length
    ? new HumanMessage(texts.join('\n'))
    : new HumanMessage({ contentBlocks: blocks });
}
