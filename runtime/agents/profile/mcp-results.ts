/** Puts the result of an MCP tool in the form that a model takes. */
import { isUtf8 } from 'node:buffer';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { Json } from '../../../machines/protocol/a2a.js';
import type { ToolOutput } from './transcript.js';

type Piece =
  { type: 'text'; text: string } | { type: 'image-data'; data: string; mediaType: string };

/** The images that every provider takes, and how each begins. */
const IMAGES = new Map([
  ['image/png', /^\x89PNG/],
  ['image/jpeg', /^\xff\xd8\xff/],
  ['image/gif', /^GIF8/],
  ['image/webp', /^RIFF.{4}WEBP/s],
]);

const mimeType = z.string().nullish();
const uri = z.string();
const knownBlock = z.discriminatedUnion('type', [
  z.object({ type: z.literal('text'), text: z.string() }),
  z.object({ type: z.enum(['image', 'audio']), data: z.string(), mimeType }),
  z.object({
    type: z.literal('resource'),
    resource: z.union([
      z.object({ uri, text: z.string() }),
      z.object({ uri, blob: z.string(), mimeType }),
    ]),
  }),
]);

const said = (text: string): Piece => ({ type: 'text', text });

function bytesAsPiece(what: string, base64: string, declared?: string | null): Piece {
  const bytes = Buffer.from(base64, 'base64');
  const start = bytes.toString('latin1', 0, 12);
  // A provider refuses an image that is not of the type that it is said to be.
  const [mediaType = declared ?? 'no type'] =
    [...IMAGES].find(([, signature]) => signature.test(start)) ?? [];
  if (IMAGES.has(mediaType) && bytes.length > 0) {
    return { type: 'image-data', data: bytes.toString('base64'), mediaType };
  }
  const isText = !/^(audio|video)\/|\/pdf$/.test(mediaType) && isUtf8(bytes) && !bytes.includes(0);
  if (isText) return said(`${what}:\n${bytes.toString()}`);
  return said(`[${what}: ${mediaType}, ${bytes.length} bytes, which cannot be shown to you]`);
}

function pieceOf(given: unknown): Piece {
  const block = knownBlock.safeParse(given).data;
  // A link to a resource reads well as it is, and so may a kind of block that is added later.
  if (!block) return said(JSON.stringify(given));
  if (block.type === 'text') return said(block.text);
  if (block.type !== 'resource') return bytesAsPiece(block.type, block.data, block.mimeType);
  const { resource } = block;
  if ('text' in resource) return said(`${resource.uri}:\n${resource.text}`);
  return bytesAsPiece(resource.uri, resource.blob, resource.mimeType);
}

/** Servers are asked to repeat their data as text, and Python's wrap a bare value in `result`. */
function repeats(text: string, data: unknown): boolean {
  const readings: unknown[] = [text];
  try {
    readings.push(JSON.parse(text));
  } catch {
    // It is only text.
  }
  return readings.some(
    (result) => isDeepStrictEqual(data, result) || isDeepStrictEqual(data, { result }),
  );
}

const textsOf = (pieces: Piece[]): string[] =>
  pieces.flatMap((piece) => (piece.type === 'text' ? [piece.text] : []));

export function outputOfResult(result: Record<string, unknown>): ToolOutput {
  const failed = result.isError === true;
  // `toolResult` is from before the first published version of the protocol.
  const data = (result.structuredContent ?? result.toolResult ?? undefined) as Json | undefined;
  const pieces = [result.content ?? []]
    .flat()
    .map(pieceOf)
    .filter((piece) => piece.type !== 'text' || piece.text !== '');
  if (data !== undefined) {
    if (pieces.length === 0) return { type: failed ? 'error-json' : 'json', value: data };
    if (!textsOf(pieces).some((text) => repeats(text, data))) {
      pieces.push(said(JSON.stringify(data)));
    }
  }
  const texts = textsOf(pieces);
  if (texts.length === pieces.length) {
    return { type: failed ? 'error-text' : 'text', value: texts.join('\n') };
  }
  // No provider has a form for an error with an image, such as a screenshot of what went wrong.
  return { type: 'content', value: failed ? [said('The tool failed.'), ...pieces] : pieces };
}
