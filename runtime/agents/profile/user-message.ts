import type { FilePart, ImagePart, TextPart, UserModelMessage } from 'ai';
import type { Part } from '../../../machines/protocol/a2a.js';
import { readable } from '../subagents/subagent.js';
import { plainTypeOf, textFileIn } from '../text-files.js';

/** What providers fetch for themselves. */
const FETCHED = /^image\/|^application\/pdf$/;

function contentOf(part: Part): TextPart | ImagePart | FilePart {
  const { raw, url, filename } = part;
  const mediaType = plainTypeOf(part);
  const file = (data: string): ImagePart | FilePart =>
    mediaType.startsWith('image/')
      ? { type: 'image', image: data, mediaType }
      : { type: 'file', data, mediaType, filename };

  if (url !== undefined && /^https?:\/\//i.test(url) && FETCHED.test(mediaType)) return file(url);
  if (raw === undefined) return { type: 'text', text: readable([part]) };
  const text = textFileIn(part);
  return text ? { type: 'text', text } : file(Buffer.from(raw, 'base64').toString('base64'));
}

/** The caller's message as the model gets it. It is JSON, so it can be stored as it is. */
export function userMessage(parts: Part[]): UserModelMessage {
  return { role: 'user', content: parts.map(contentOf) };
}
