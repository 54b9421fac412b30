import type { FilePart, ImagePart, TextPart, UserModelMessage } from 'ai';
import type { Part } from '../../../machines/a2a.js';
import { readable } from '../subagents/subagent.js';

/** Providers take few of these as files, and every model reads them as text. */
const TEXTUAL = /^text\/|^application\/(.*\+)?(json|xml|(x-)?yaml|toml|javascript|sql)$/;

/** What providers fetch for themselves. */
const FETCHED = /^image\/|^application\/pdf$/;

function contentOf(part: Part): TextPart | ImagePart | FilePart {
  const { raw, url, filename } = part;
  const mediaType = (part.mediaType ?? 'application/octet-stream')
    .replace(/\s*;.*/, '')
    .toLowerCase();
  const file = (data: string): ImagePart | FilePart =>
    mediaType.startsWith('image/')
      ? { type: 'image', image: data, mediaType }
      : { type: 'file', data, mediaType, filename };

  if (url !== undefined && /^https?:\/\//i.test(url) && FETCHED.test(mediaType)) return file(url);
  if (raw === undefined) return { type: 'text', text: readable([part]) };
  const bytes = Buffer.from(raw, 'base64');
  if (!TEXTUAL.test(mediaType)) return file(bytes.toString('base64'));
  return { type: 'text', text: `${readable([part])}\n${new TextDecoder().decode(bytes)}` };
}

/** The caller's message as the model gets it. It is JSON, so it can be stored as it is. */
export function userMessage(parts: Part[]): UserModelMessage {
  return { role: 'user', content: parts.map(contentOf) };
}
