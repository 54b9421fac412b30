import type { Part } from '../../machines/protocol/a2a.js';

/** Providers take few of these as files, and every model reads them as text. */
const TEXTUAL = /^text\/|^application\/(.*\+)?(json|xml|(x-)?yaml|toml|javascript|sql)$/;

/** Without parameters such as `charset`, which providers do not expect. */
export function plainTypeOf({ mediaType = 'application/octet-stream' }: Part): string {
  return mediaType.replace(/\s*;.*/, '').toLowerCase();
}

/** A file's name and contents, if the part holds a file of text. */
export function textFileIn(part: Part): string | undefined {
  if (part.raw === undefined || !TEXTUAL.test(plainTypeOf(part))) return undefined;
  const contents = new TextDecoder().decode(Buffer.from(part.raw, 'base64'));
  return `${part.filename ?? 'attachment'}:\n${contents}`;
}
