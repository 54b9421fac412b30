import { isUtf8 } from 'node:buffer';
import type { Part } from '../../machines/protocol/a2a.js';

const UNKNOWN = 'application/octet-stream';

/** Providers take few of these as files, and every model reads them as text. */
const TEXTUAL =
  /^text\/|\+(json|xml|yaml)$|^application\/(x-)?(json|jsonl|ndjson|xml|yaml|toml|csv|javascript|typescript|sql|graphql|sh)$/;

/** Types whose bytes may be text all the same. Windows gives a CSV file the type of Excel's. */
const PERHAPS_TEXTUAL = [UNKNOWN, 'application/vnd.ms-excel'];

/** How the files that providers do take begin, read as Latin-1. */
const SIGNATURES = Object.entries({
  'application/pdf': /^%PDF-/,
  'image/png': /^\x89PNG/,
  'image/jpeg': /^\xff\xd8\xff/,
  'image/gif': /^GIF8[79]a/,
  'image/webp': /^RIFF.{4}WEBP/s,
});

/** Without parameters such as `charset`, which providers do not expect. Failing that, by its bytes. */
export function plainTypeOf({ mediaType, raw = '' }: Part): string {
  const stated = mediaType?.replace(/\s*;.*/, '').toLowerCase() || UNKNOWN;
  if (stated !== UNKNOWN) return stated;
  const head = Buffer.from(raw.slice(0, 16), 'base64').toString('latin1');
  return SIGNATURES.find(([, signature]) => signature.test(head))?.[0] ?? UNKNOWN;
}

/** UTF-8 with no control characters but white space and the escape of a coloured log. */
function looksLikeText(bytes: Buffer): boolean {
  return (
    isUtf8(bytes) && !bytes.some((byte) => byte < 9 || (byte > 13 && byte < 32 && byte !== 27))
  );
}

/** A file's name and contents, if the part holds a file of text. */
export function textFileIn(part: Part): string | undefined {
  const type = plainTypeOf(part);
  const isStated = TEXTUAL.test(type);
  if (part.raw === undefined || !(isStated || PERHAPS_TEXTUAL.includes(type))) return undefined;
  const bytes = Buffer.from(part.raw, 'base64');
  if (!isStated && !looksLikeText(bytes)) return undefined;
  return `${part.filename ?? 'attachment'}:\n${new TextDecoder().decode(bytes)}`;
}
